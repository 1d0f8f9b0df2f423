//! A CPU tensor's own memory, for other libraries to use without a copy.

use super::Tensor;
use crate::{Api, Error, Result};

impl Tensor {
    /// The values of a [`contiguous`](Self::contiguous) tensor on the CPU, as they lie in memory. They are
    /// aligned for their dtype, and stay where they are for as long as this tensor is neither changed nor dropped.
    ///
    /// ```
    /// # use anygpu::*;
    /// let x = Tensor::from_vec(vec![1u16, 256], &[2], &Device::cpu())?;
    /// assert_eq!((x + 1).as_bytes()?, [2, 0, 1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_bytes(&self) -> Result<&[u8]> {
        self.check_on_cpu("as_bytes")?;
        let reason = "its values are not in row-major order; call `contiguous` first";
        let range = self.layout.as_range();
        let range = range.ok_or_else(|| Error::shape("as_bytes", self.shape(), reason))?;
        let storage = self.node.evaluate()?;
        self.device().engine().verify(&storage.checks)?;
        let size = self.dtype().size();
        Ok(&storage.host_bytes()[range.start * size..range.end * size])
    }

    /// As [`as_bytes`](Self::as_bytes), to be written. It copies only where [`assign`](Self::assign) would. A
    /// bool's byte must stay 0 or 1.
    ///
    /// ```
    /// # use anygpu::*;
    /// let mut x = Tensor::zeros(&[2], DType::U16, &Device::cpu())?;
    /// x.as_bytes_mut()?[3] = 1;
    /// assert_eq!(x.to_vec::<u16>()?, [0, 256]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn as_bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.check_on_cpu("as_bytes_mut")?;
        self.check_untraced()?;
        self.eval()?.verify()?;
        Ok(self.storage_mut()?.host_bytes_mut())
    }

    fn check_on_cpu(&self, op: &'static str) -> Result<()> {
        if self.device().info().api != Api::Cpu {
            let reason = format!("{self:?} is not on the CPU; move it with `.to(&device)`");
            return Err(Error::argument(op, reason));
        }
        Ok(())
    }
}
