//! Results that are on their way from a device.

use crate::error::Result;

#[must_use]
pub(crate) struct Pending<T>(Box<dyn FnOnce() -> Result<T>>);

impl<T: 'static> Pending<T> {
    pub fn new(wait: impl FnOnce() -> Result<T> + 'static) -> Self {
        Self(Box::new(wait))
    }

    /// A result that is on the host already.
    pub fn ready(result: Result<T>) -> Self {
        Self::new(|| result)
    }

    pub fn wait(self) -> Result<T> {
        self.0()
    }
}

/// The same items, but each is handed over only when the next has been made. If making one starts a
/// device's work, the device is then busy while the host waits for a result and uses it.
pub(crate) fn one_ahead<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut items = items.peekable();
    std::iter::from_fn(move || {
        let item = items.next();
        items.peek();
        item
    })
}
