//! The exit status of a command that met no error.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Success,
    /// There is a difference or a finding, or a Bundle did not reach the awaited state.
    Failure,
    /// It has printed a result, and that is incomplete or shows an error.
    Error,
}

impl Exit {
    pub fn success_if(is_success: bool) -> Self {
        if is_success { Self::Success } else { Self::Failure }
    }
}
