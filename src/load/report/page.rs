//! The report: one HTML page with no script and nothing to fetch.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::{self, Write};

use rawloop_platform::inspect;

use super::chart::{Chart, Mark};
use super::table::{self, LIMITED, LIMITED_NOTE, Table};
use crate::html::HtmlEscaped;
use crate::load::generator::Workload;
use crate::load::harness::score::{Row, Score};

const STYLE: &str = include_str!("page.css");

/// A question, and the charts and rows that answer it.
pub struct Section<'a> {
    pub heading: &'static str,
    pub text: &'static str,
    pub charts: Vec<String>,
    pub rows: &'a [Row],
}

/// What a chart shows: its title with the unit, and how to read it from a score.
pub struct Measure(&'static str, fn(&Score) -> Mark);

pub const THROUGHPUT: Measure = Measure("Lines per second (more is better)", |score| {
    Some((score.throughput(), if score.generator_was_limit() { LIMITED } else { "" }.into()))
});
pub const P99: Measure = Measure("p99 latency, on a log scale (less is better)", |score| {
    Some((score.p99_us, String::new()))
});
pub const LONGEST: Measure =
    Measure("The longest wait, on a log scale (less is better)", |score| {
        Some((score.max_us, String::new()))
    });
pub const CPU: Measure =
    Measure("The server's CPU time per line in µs (less is better)", |score| {
        Some((score.cpu_us_per_line?, " µs".into()))
    });
pub const MEMORY: Measure = Measure("The server's memory in MB, and its threads", |score| {
    let inspect::Footprint { processes, threads, .. } = score.footprint?;
    let remark = match (processes, threads) {
        (2.., _) => format!(" MB, {processes} processes"),
        (_, 2..) => format!(" MB, {threads} threads"),
        _ => " MB, 1 thread".into(),
    };
    Some((table::megabytes(score)?, remark))
});

impl Measure {
    /// The rows of a series come load by load, with the same servers under each.
    pub fn chart(&self, rows: &[Row], label: fn(Workload) -> String) -> Chart {
        let loads = || rows.chunk_by(|one, next| one.load.workload == next.load.workload);
        let server = |first: &Row| {
            let own = || rows.iter().filter(|row| row.target == first.target);
            let marks = own().map(|row| self.1(&row.score()?)).collect();
            (first.name.clone(), marks)
        };
        Chart {
            title: self.0.into(),
            loads: loads().map(|rows| label(rows[0].load.workload)).collect(),
            servers: loads().next().unwrap_or_default().iter().map(server).collect(),
        }
    }
}

pub fn clients(workload: Workload) -> String {
    format!("{} client{}", workload.clients, if workload.clients == 1 { "" } else { "s" })
}

impl<'a> Section<'a> {
    /// For a load of the user's own.
    pub fn general(rows: &'a [Row]) -> Self {
        let mut charts =
            vec![THROUGHPUT.chart(rows, clients).bars(), P99.chart(rows, clients).times()];
        if rows.iter().filter_map(Row::score).any(|score| score.footprint.is_some()) {
            charts.extend([CPU, MEMORY].map(|measure| measure.chart(rows, clients).bars()));
        }
        let text = "Connections open first. Then the active clients send lines, and every byte \
                    that comes back is checked.";
        Self { heading: "Your load", text, charts, rows }
    }

    fn write(&self, page: &mut String) -> fmt::Result {
        writeln!(
            page,
            "<section>\n<h2>{}</h2>\n<p>{}</p>",
            HtmlEscaped(self.heading),
            HtmlEscaped(self.text)
        )?;
        for chart in &self.charts {
            writeln!(page, "<figure>\n{chart}</figure>")?;
            if chart.contains(LIMITED) {
                writeln!(page, "<p class=note>{LIMITED_NOTE}</p>")?;
            }
        }
        let mut explained = Vec::new();
        for row in self.rows {
            if let Some(skip_reason) =
                row.skip_reason().filter(|_| !explained.contains(&row.target))
            {
                let name = HtmlEscaped(&row.name);
                let clients = clients(row.load.workload);
                let why = &skip_reason.why;
                writeln!(
                    page,
                    "<p class=note><b>{name}</b>, {clients}: {}.</p>",
                    HtmlEscaped(why)
                )?;
                explained.push(row.target);
            }
        }
        let Table { header, rows, notes } = Table::new(self.rows);
        write!(page, "<details><summary>All figures</summary><div><table>\n<tr>")?;
        header.iter().try_for_each(|name| write!(page, "<th>{name}"))?;
        for (cells, skip_reason) in &rows {
            write!(page, "\n<tr>")?;
            cells.iter().try_for_each(|cell| write!(page, "<td>{}", HtmlEscaped(cell)))?;
            if let Some(why) = skip_reason {
                let rest = header.len() - cells.len();
                write!(page, "<td colspan={rest}>no score: {}", HtmlEscaped(why))?;
            }
        }
        writeln!(page, "\n</table></div>")?;
        notes.iter().try_for_each(|note| writeln!(page, "<p class=note>{note}</p>"))?;
        writeln!(page, "</details>\n</section>")
    }
}

pub fn render(sections: &[Section<'_>], command: &str, cpus: usize) -> String {
    let os = inspect::OS;
    let arch = inspect::ARCH;
    let version = env!("CARGO_PKG_VERSION");
    let mut page = format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content='width=device-width,initial-scale=1'>\n\
         <title>rawloop bench</title>\n<style>\n{STYLE}</style>\n\
         <h1>Which way of waiting suits which load</h1>\n\
         <dl><dt>Command<dd><code>{}</code>\n\
         <dt>Machine<dd>{os} on {arch}, {cpus} CPUs\n\
         <dt>Version<dd>rawloop {version}</dl>\n",
        HtmlEscaped(command)
    );
    let _ = sections.iter().try_for_each(|section| section.write(&mut page));
    page + "</html>\n"
}
