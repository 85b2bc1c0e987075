//! The Buildfile's `stage` blocks.

use super::defaults::selectors;
use super::scope::Names;
use super::shape::attribute;
use crate::base::Result;
use crate::lang::Block;
use crate::project::spec::StageBlock;

impl StageBlock {
    pub fn read(names: Names, block: &Block) -> Result<StageBlock> {
        Ok(StageBlock {
            name: block.labels[0].clone(),
            selectors: attribute(block, "units")
                .map(|given| selectors(names, given))
                .transpose()?,
            place: block.place(),
        })
    }
}
