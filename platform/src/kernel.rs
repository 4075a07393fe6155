//! The one door to the kernel.
//!
//! A syscall is a number and up to six machine words. The answer comes back in a register, an
//! error included, so there is no global to consult and control flow uses `Result` alone.

use crate::os::{self, Sysno};
use crate::{Fd, Result, trace};

/// Makes the named syscall. Registers without an argument are zero, because some calls read more
/// of them than their C prototypes admit.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)* $(,)?) => {
        $crate::kernel::call(
            $crate::os::Sysno::$name,
            $crate::kernel::registers([$($crate::kernel::Argument::word($argument)),*]),
        )
        .map(|[first, _]| first)
    };
}

/// Fails the build unless a hand-written struct has the size and offsets of the system's own.
#[cfg(any(target_os = "linux", test))]
macro_rules! assert_layout {
    ($ours:ty = $theirs:ty { $($field:ident: $their_field:ident),* $(,)? }) => {
        const _: () = {
            assert!(size_of::<$ours>() == size_of::<$theirs>());
            $(assert!(core::mem::offset_of!($ours, $field) == core::mem::offset_of!($theirs, $their_field));)*
        };
    };
}

/// Enters the kernel. The second word of the result is used only by Darwin's `fork` and `pipe`.
///
/// # Safety
///
/// Each address among the arguments must be valid for what this call does with it, and the call
/// must not take away memory or descriptors that other code owns.
#[inline]
pub(crate) unsafe fn call(number: Sysno, arguments: [usize; 6]) -> Result<[usize; 2]> {
    // SAFETY: the caller's promise is the one that both ask for.
    let results = unsafe {
        if trace::is_on() { trace::call(number, arguments) } else { os::trap(number, arguments) }
    };
    results.inspect_err(|error| error.record())
}

#[inline]
pub(crate) fn registers<const COUNT: usize>(arguments: [usize; COUNT]) -> [usize; 6] {
    let mut registers = [0; 6];
    registers[..COUNT].copy_from_slice(&arguments);
    registers
}

/// A value that travels to the kernel in one register.
pub(crate) trait Argument {
    fn word(self) -> usize;
}

macro_rules! integer_arguments {
    ($($integer:ty),*) => {$(
        impl Argument for $integer {
            #[inline]
            fn word(self) -> usize {
                self as usize
            }
        }
    )*};
}
integer_arguments!(i32, u32, u64, usize);

impl Argument for Fd {
    #[inline]
    fn word(self) -> usize {
        self.raw() as usize
    }
}

impl<T: ?Sized> Argument for &T {
    fn word(self) -> usize {
        core::ptr::from_ref(self).expose_provenance()
    }
}

impl<T: ?Sized> Argument for &mut T {
    fn word(self) -> usize {
        core::ptr::from_mut(self).expose_provenance()
    }
}

/// `None` is the null pointer.
impl<T: Argument> Argument for Option<T> {
    fn word(self) -> usize {
        self.map_or(0, Argument::word)
    }
}
