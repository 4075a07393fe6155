//! The symbol that a macOS binary must define.

/// Defines `main`, which the loader calls once libSystem has set itself up.
#[doc(hidden)]
#[macro_export]
macro_rules! entry_point {
    ($main:path) => {
        #[unsafe(export_name = "main")]
        unsafe extern "C" fn enter(
            _count: i32,
            arguments: *const *const core::ffi::c_char,
            environment: *const *const core::ffi::c_char,
        ) -> ! {
            // SAFETY: dyld passes the kernel's two arrays.
            unsafe { $crate::runtime::start(arguments, environment, $main) }
        }
    };
}
