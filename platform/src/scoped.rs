//! Lending a future that borrows to an executor that takes only `'static` ones.

use alloc::rc::Rc;
use core::cell::Cell;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll};

/// The future's address, for as long as the loan lasts.
type Loan = Rc<Cell<Option<NonNull<dyn Future<Output = ()>>>>>;

/// Polls the future that was given to [`lend`]. Once that call has returned, this is ready.
#[derive(Debug)]
pub struct Lent(Loan);

/// Calls `scope` with a stand-in for `future` that may be kept for any length of time.
pub fn lend<T>(future: Pin<&mut dyn Future<Output = ()>>, scope: impl FnOnce(Lent) -> T) -> T {
    /// Ends the loan, even if `scope` panics.
    struct EndOnDrop(Loan);

    impl Drop for EndOnDrop {
        fn drop(&mut self) {
            self.0.set(None);
        }
    }

    // SAFETY: the future is never moved through the address. Only a lifetime is changed, and the
    // address is taken back before this function returns.
    let address = unsafe {
        core::mem::transmute::<
            NonNull<dyn Future<Output = ()> + '_>,
            NonNull<dyn Future<Output = ()>>,
        >(NonNull::from(future.get_unchecked_mut()))
    };
    let loan = EndOnDrop(Rc::new(Cell::new(Some(address))));
    scope(Lent(loan.0.clone()))
}

impl Future for Lent {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Some(mut future) = self.0.get() else { return Poll::Ready(()) };
        // SAFETY: `lend` is further up this thread's stack, and holds the future pinned and
        // borrowed. There is one `Lent` for it, which this call has borrowed exclusively.
        unsafe { Pin::new_unchecked(future.as_mut()) }.poll(context)
    }
}
