//! Tasks: joining, cancelling, sleeping, taking turns, and futures from elsewhere.

use std::cell::{Cell, OnceCell};
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::task::{Poll, Waker};
use std::thread;

use futures_util::stream::FuturesUnordered;
use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, StreamExt};
use rawloop::{Errno, EventLoop, Handle, Instant, Reactor};

use crate::support::*;

for_mechanisms!(
    a_task_is_joined_before_or_after_it_ends,
    cancelling_drops_the_future_and_tells_the_joiner,
    a_task_can_cancel_itself,
    sleeps_and_timers_keep_one_order,
    a_timeout_leaves_no_timer_behind,
    yielding_takes_turns,
    a_busy_task_runs_out_of_budget,
    a_foreign_future_is_woken_from_another_thread,
    our_futures_work_under_a_foreign_waker,
    a_stale_waker_does_not_poll_the_next_task,
    stopping_ends_block_on,
);

fn a_task_is_joined_before_or_after_it_ends(mut event_loop: EventLoop) {
    let main = async |reactor: Reactor| {
        let (quick, sleep) = (reactor.spawn(async { vec![1] }), reactor.sleep(ms(5)));
        let slow = reactor.spawn(async { (sleep.await, "slow").1 });
        assert!(!quick.is_finished());
        (slow.await, quick.is_finished(), quick.cancel(), quick.await)
    };
    assert_eq!(event_loop.block_on(main), Ok((Ok("slow"), true, false, Ok(vec![1]))));
}

fn cancelling_drops_the_future_and_tells_the_joiner(mut event_loop: EventLoop) {
    let (log, sleep) = (Log::new(), event_loop.sleep(NEVER));
    let theirs = log.clone();
    let victim = event_loop.spawn(async move {
        let _guard = OnDrop(|| theirs.push("dropped"));
        sleep.await;
    });
    let (handle, theirs) = (victim.handle(), log.clone());
    event_loop.after(ms(1), move |_| theirs.push(if handle.cancel() { "cancelled" } else { "" }));
    let joined = event_loop.block_on(async |_| {
        let mut victim = victim;
        ((&mut victim).await, victim.is_cancelled())
    });
    assert_eq!(joined, Ok((Err(Errno::ECANCELED), true)));
    assert!(log.take() == ["cancelled", "dropped"] && !event_loop.has_work());
}

fn a_task_can_cancel_itself(mut event_loop: EventLoop) {
    let (log, own) = (Log::new(), Rc::new(OnceCell::<Handle>::new()));
    let (theirs, this, reactor) = (log.clone(), own.clone(), event_loop.reactor());
    let task = event_loop.spawn(async move {
        let this = this.get().unwrap();
        theirs.push(this.cancel() && this.is_cancelled());
        // This one takes over the slot.
        let heir = theirs.clone();
        reactor.spawn(async move { heir.push(true) });
        reactor.yield_now().await;
        theirs.push(false);
    });
    own.set(task.handle()).unwrap();
    drop(task);
    event_loop.run().unwrap();
    assert_eq!(log.take(), [true, true]);
}

fn sleeps_and_timers_keep_one_order(mut event_loop: EventLoop) {
    let (log, start) = (Log::new(), Instant::now());
    for delay in [30, 10] {
        let (log, sleep) = (log.clone(), event_loop.sleep_until(start + ms(delay)));
        event_loop.spawn(async move {
            sleep.await;
            assert!(start.elapsed() >= ms(delay));
            log.push(delay);
        });
    }
    event_loop.at(start + ms(20), log.says(20));
    event_loop.run().unwrap();
    assert_eq!(log.take(), [10, 20, 30]);
    assert!(event_loop.statistics().turns <= 6);
}

fn a_timeout_leaves_no_timer_behind(mut event_loop: EventLoop) {
    let main = async |reactor: Reactor| {
        let in_time = reactor.timeout(NEVER, reactor.sleep(ms(1))).await;
        (in_time, reactor.timeout(ms(1), reactor.sleep(NEVER)).await)
    };
    assert_eq!(event_loop.block_on(main), Ok((Ok(()), Err(Errno::ETIMEDOUT))));
    assert!(!event_loop.has_work());
}

fn yielding_takes_turns(mut event_loop: EventLoop) {
    let log = Log::new();
    for name in *b"ab" {
        let (log, reactor) = (log.clone(), event_loop.reactor());
        event_loop.spawn(async move {
            for _ in 0..3 {
                log.push(name);
                reactor.yield_now().await;
            }
        });
    }
    event_loop.run().unwrap();
    assert_eq!(log.take(), b"ababab");
}

/// `/dev/zero` never says `EAGAIN`.
fn a_busy_task_runs_out_of_budget(mut event_loop: EventLoop) {
    let main = async |reactor: Reactor| {
        let zeros = std::fs::File::open("/dev/zero").unwrap();
        let (registration, mut reads) = (reactor.register(fd(&zeros)).unwrap(), 0);
        let read_zeros = || read(&zeros, &mut [0; 64]);
        let flood = async {
            while registration.attempt(rawloop::Interest::READ, read_zeros).await.is_ok() {
                reads += 1;
            }
        };
        (reactor.timeout(ms(5), flood).await, reads)
    };
    let (ended, reads) = event_loop.block_on(main).unwrap();
    assert_eq!(ended, Err(Errno::ETIMEDOUT));
    assert!((16..=32 * event_loop.statistics().turns).contains(&reads), "{reads} reads");
}

/// The two sides count in turn, so one lost wake-up would hang them.
fn a_foreign_future_is_woken_from_another_thread(mut event_loop: EventLoop) {
    let (shared, (ask, asked)) = (Arc::new((AtomicWaker::new(), AtomicU32::new(0))), channel());
    let theirs = shared.clone();
    thread::spawn(move || {
        for number in asked {
            theirs.1.store(number, SeqCst);
            theirs.0.wake();
        }
    });
    let main = async move |_| {
        for number in 1..=500 {
            ask.send(number).unwrap();
            poll_fn(|context| {
                shared.0.register(context.waker());
                if shared.1.load(SeqCst) == number { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
        }
        shared.1.load(SeqCst)
    };
    assert_eq!(event_loop.block_on(main), Ok(500));
}

fn our_futures_work_under_a_foreign_waker(mut event_loop: EventLoop) {
    let main = async |reactor: Reactor| {
        let (pool, (near, far)) = (std_pool(&reactor, 1), pair());
        let registration = reactor.register(fd(&near)).unwrap();
        let one = async |number: u8| match number {
            0 => registration.attempt(rawloop::Interest::READ, || read(&near, &mut [0])).await,
            1 => reactor
                .timeout(NEVER, reactor.sleep(ms(5)))
                .await
                .and(Ok(std::io::Write::write(&mut &far, b"x").unwrap())),
            2 => reactor.spawn(async { 1 }).await,
            3 => pool.run(|| 1).await,
            _ => Ok((reactor.yield_now().await, 1).1),
        };
        (0..5).map(one).collect::<FuturesUnordered<_>>().collect::<Vec<_>>().await
    };
    assert_eq!(event_loop.block_on(main), Ok(vec![Ok(1); 5]));
}

fn a_stale_waker_does_not_poll_the_next_task(mut event_loop: EventLoop) {
    let own_waker = async |_| poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let stale: Waker = event_loop.block_on(own_waker).unwrap();
    let polls = Rc::new(Cell::new(0));
    let theirs = polls.clone();
    event_loop.spawn(poll_fn(move |_| {
        theirs.update(|polls| polls + 1);
        Poll::<()>::Pending
    }));
    event_loop.turn(None).unwrap();
    stale.wake_by_ref();
    assert_idle(&mut event_loop);
    assert_eq!(polls.get(), 1);
    drop(event_loop);
    stale.wake();
}

fn stopping_ends_block_on(mut event_loop: EventLoop) {
    event_loop.after(ms(1), Reactor::stop);
    assert_eq!(event_loop.block_on(async |_| pending::<()>().await), Err(Errno::ECANCELED));
    assert!(!event_loop.has_work());
}

#[test]
#[should_panic = "a sleep has outlived its loop"]
fn a_sleep_that_outlives_its_loop_panics() {
    let event_loop = EventLoop::new().unwrap();
    let mut sleep = event_loop.sleep(NEVER);
    assert_eq!((&mut sleep).now_or_never(), None);
    drop(event_loop);
    sleep.now_or_never();
}
