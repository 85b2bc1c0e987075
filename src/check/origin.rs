//! Points a finding at the file that a person wrote.

use crate::analysis::Examined;
use crate::lang::Finding;

/// For findings in the files as the engine sees them, which may be rendered or laid in.
pub trait AtOrigin {
    fn at_origin(self, examined: &Examined) -> Self;
}

impl AtOrigin for Finding {
    fn at_origin(mut self, examined: &Examined) -> Finding {
        let origin = |place| examined.detail.origin(place);
        self.diagnostic.place = self.diagnostic.place.take().map(origin);
        self.call = self.call.map(origin);
        self
    }
}
