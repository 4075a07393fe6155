//! The bounded channel.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::rc::Rc;
use alloc::vec::Vec;

use rawloop::{SendError, TryRecvError, TrySendError};

use super::*;

pub fn messages_keep_their_order_through_a_small_channel(setting: &Setting) -> Result {
    setting.block_on(async |reactor| {
        let (sender, mut receiver) = reactor.channel(3);
        for name in 0..4 {
            let sender = sender.clone();
            reactor.spawn_detached(async move {
                for number in 0..1000 {
                    sender.send((name, number)).await?;
                }
                Ok::<_, SendError<_>>(())
            });
        }
        drop(sender);
        let mut next = [0; 4];
        while let Some((name, number)) = receiver.recv().await {
            assert_eq!(number, next[name]);
            assert!(receiver.len() <= 3);
            next[name] += 1;
        }
        assert_eq!(next, [1000; 4]);
        Ok(())
    })
}

pub fn senders_wait_in_line(setting: &Setting) -> Result {
    setting.block_on(async |reactor| {
        let (sender, mut receiver) = reactor.channel(1);
        assert_eq!(sender.try_send(0), Ok(()));
        let waiting = [1, 2, 3].map(|number| {
            let sender = sender.clone();
            reactor.spawn(async move { sender.send(number).await })
        });
        reactor.yield_now().await;
        // The room goes to the first in line, and when that one gives up, to the second.
        assert_eq!(receiver.try_recv(), Ok(0));
        assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
        waiting[0].cancel();
        assert_eq!(receiver.recv().await, Some(2));
        assert_eq!(receiver.recv().await, Some(3));
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        Ok(())
    })
}

pub fn either_end_closes_a_channel(setting: &Setting) -> Result {
    setting.block_on(async |reactor| {
        let (sender, mut receiver) = reactor.channel::<()>(1);
        reactor.after(ms(1), move |_| drop(sender));
        assert_eq!(receiver.recv().await, None);
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));

        let message = Rc::new(());
        let (sender, receiver) = reactor.channel(1);
        assert!(sender.send(message.clone()).await.is_ok());
        reactor.after(ms(1), move |_| drop(receiver));
        assert_eq!(sender.send(Rc::new(())).await, Err(SendError(Rc::new(()))));
        assert!(sender.is_closed());
        assert_eq!(Rc::strong_count(&message), 1);
        Ok(())
    })
}

/// Sends begin, are dropped and are polled at random. No room may be lost, and none made up.
pub fn a_channel_behaves_like_a_bounded_queue(setting: &Setting) -> Result {
    let event_loop = setting.event_loop()?;
    let mut random = fastrand::Rng::with_seed(1);
    for capacity in 1..5 {
        let (sender, mut receiver) = event_loop.channel(capacity);
        let mut sends = Vec::new();
        let mut model = VecDeque::new();
        for number in 0..2000 {
            let index = random.usize(..sends.len().max(1));
            match random.u8(..8) {
                0 | 1 => sends.push((number, Box::pin(sender.send(number)))),
                2 | 3 => assert_eq!(receiver.try_recv().ok(), model.pop_front()),
                _ if sends.is_empty() => {}
                4 => drop(sends.remove(index)),
                _ if poll_once(sends[index].1.as_mut()).is_pending() => {}
                _ => model.push_back(sends.remove(index).0),
            }
            assert!(model.len() <= capacity);
        }
        drop(sends);
        let room = (0..).take_while(|&number| sender.try_send(number).is_ok()).count();
        assert_eq!(room + model.len(), capacity);
    }
    Ok(())
}
