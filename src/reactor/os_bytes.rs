//! What can be given as a path, an argument or a variable, with `std` or without.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;

/// Text or bytes to hand to the kernel. It stands in for `AsRef<OsStr>`, which needs `std`.
pub trait OsBytes {
    /// The bytes, with no NUL at their end.
    fn os_bytes(&self) -> &[u8];
}

impl<T: OsBytes + ?Sized> OsBytes for &T {
    fn os_bytes(&self) -> &[u8] {
        (**self).os_bytes()
    }
}

macro_rules! os_bytes {
    ($($type:ty),* => |$value:ident| $bytes:expr) => {$(
        impl OsBytes for $type {
            fn os_bytes(&self) -> &[u8] {
                let $value = self;
                $bytes
            }
        }
    )*};
}

os_bytes!([u8], Vec<u8> => |value| value);
os_bytes!(str, String => |value| value.as_bytes());
os_bytes!(CStr, CString => |value| value.to_bytes());
#[cfg(feature = "std")]
os_bytes!(std::ffi::OsStr, std::ffi::OsString => |value| value.as_encoded_bytes());
#[cfg(feature = "std")]
os_bytes!(std::path::Path, std::path::PathBuf => |value| value.as_os_str().as_encoded_bytes());
