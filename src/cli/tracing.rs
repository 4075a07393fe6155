//! The options of `--trace`.

use rawloop_platform::trace;

use super::arguments::Arguments;
use super::declaration::TRACE;
use crate::error::Result;

pub fn start(arguments: &Arguments<'_>) -> Result<()> {
    if arguments.has(&TRACE) {
        trace::enable();
    }
    Ok(())
}
