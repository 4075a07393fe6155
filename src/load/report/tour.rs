//! The tour: four questions about the models, and the loads that answer them in about a minute.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::time::Duration;

use rawloop_platform::{SYSTEM, System};

use super::page::{CPU, LONGEST, MEMORY, P99, Section, THROUGHPUT, clients};
use crate::load::generator::Workload;
use crate::load::harness::score::Row;
use crate::load::harness::series::Series;
use crate::load::harness::target::{Load, Target};

const TALKERS: usize = 10;

struct Question {
    heading: &'static str,
    text: &'static str,
    loads: fn() -> Vec<Load>,
    rounds: usize,
    charts: fn(&[Row]) -> Vec<String>,
}

const QUESTIONS: [Question; 4] = [
    Question {
        heading: "When all talk",
        text: "1000 clients each send a line of 64 bytes, wait for its echo and send the next. \
               Nearly every socket is ready at every wait, so the kernel's TCP is most of the \
               cost, however a loop waits. iterative and pool serve a few clients at full speed \
               while the others wait, which shows in the last chart.",
        loads: || vec![timed(Workload::new(1000), 300)],
        rounds: 3,
        charts: |rows| {
            let [rate, cpu, longest] =
                [THROUGHPUT, CPU, LONGEST].map(|measure| measure.chart(rows, clients));
            vec![rate.bars(), cpu.bars(), longest.times()]
        },
    },
    Question {
        heading: "When most are silent",
        text: "Ten clients talk while more and more are only connected. select and poll hand the \
               kernel every socket at every wait, so they pay for the silent ones, and select ends \
               at descriptor 1024. epoll, kqueue and io_uring pay only for those that are ready, \
               and a sleeping thread costs no time either.",
        loads: || {
            let load = |silent| {
                timed(Workload { active: TALKERS, ..Workload::new(TALKERS + silent) }, 120)
            };
            [0, 100, 1000, 3000, 10_000].map(load).into()
        },
        rounds: 3,
        charts: |rows| {
            let chart = THROUGHPUT.chart(rows, |workload| format!("{}", workload.silent()));
            vec![chart.lines("silent connections, beside 10 that talk")]
        },
    },
    Question {
        heading: "When some are slow",
        text: "120 clients send 20 lines each, and then again with a tenth of them taking 10 ms \
               over each reply. The latency is that of the fast ones. A slow client holds a thread \
               for as long as it stays, which hurts the others only where threads are few.",
        // Few enough to wait in the listen queue of a Mac, behind an iterative server.
        loads: || [0, 12].map(|slow| counted(Workload { slow, ..Workload::new(120) })).into(),
        rounds: 3,
        charts: |rows| {
            let label =
                |workload: Workload| format!("{} slow of {}", workload.slow, workload.clients);
            vec![P99.chart(rows, label).times()]
        },
    },
    Question {
        heading: "What a connection costs",
        text: if matches!(SYSTEM, System::MacOs) {
            "The physical footprints of the server and its children, added up. They include page \
             tables. What the kernel keeps for sockets and threads comes on top."
        } else {
            "The memory of the server and its children, with shared pages counted once. What the \
             kernel keeps for sockets, threads and page tables comes on top."
        },
        loads: || {
            [400, 1000, 2000]
                .map(|count| counted(Workload { active: TALKERS, ..Workload::new(count) }))
                .into()
        },
        rounds: 1,
        charts: |rows| vec![MEMORY.chart(rows, clients).bars()],
    },
];

fn timed(workload: Workload, milliseconds: u64) -> Load {
    Load { workload, lines: None, time: Some(Duration::from_millis(milliseconds)) }
}

fn counted(workload: Workload) -> Load {
    Load { workload, lines: Some(20), time: None }
}

/// A series for each question. Models that silent clients would block sit those loads out.
pub fn plan(targets: &[Target], rounds: Option<usize>) -> Vec<Series> {
    let series = |question: &Question| {
        let loads = (question.loads)();
        let has_silent = loads.iter().any(|load| load.workload.silent() > 0);
        let able = targets.iter().copied().filter(|target| !(has_silent && target.is_bounded()));
        Series::new(&loads, &able.collect::<Vec<_>>(), rounds.unwrap_or(question.rounds))
    };
    QUESTIONS.iter().map(series).collect()
}

/// The sections of the series that [`plan`] gave, once they have run.
pub fn sections(all: &[Series]) -> Vec<Section<'_>> {
    let answered = QUESTIONS.iter().zip(all).filter(|(_, series)| !series.rows.is_empty());
    let sections =
        answered.map(|(&Question { heading, text, charts, .. }, Series { rows, .. })| Section {
            heading,
            text,
            charts: charts(rows),
            rows,
        });
    sections.collect()
}
