//! What a worker's connections share.

use std::rc::Rc;
use std::sync::Arc;

use super::control::Control;
use super::watchdog::Watchdog;
use crate::proxy::Proxy;

pub(super) struct WorkerContext {
    pub proxy: Rc<Proxy>,
    pub control: Arc<Control>,
    pub watchdog: Watchdog,
}
