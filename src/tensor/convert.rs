//! Values in and out: vectors, single elements and ndarray.

use std::io::Read;

use ndarray::{ArrayBase, ArrayD, Data, Dimension};

use super::{Tensor, checked_len, graph::Node};
use crate::{
    Api, DType, Device, Element, Error, Result,
    backend::Source,
    storage::{HostBuffer, Memory},
};

impl Tensor {
    /// A tensor of row-major values. On the CPU it takes over the vector, without a copy.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: &[usize], device: &Device) -> Result<Self> {
        let len = checked_len("from_vec", shape)?;
        if values.len() != len {
            let reason = format!(
                "it has {len} elements, but {} values were given; make the two agree",
                values.len()
            );
            return Err(Error::shape("from_vec", shape, reason));
        }
        Self::from_host(HostBuffer::from_vec(values), shape, device)
    }

    /// A tensor of a copy of row-major values.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_slice(&[1f32, 2., 3., 4.], &[2, 2], &device)?;
    /// assert_eq!(x.t().to_vec::<f32>()?, [1., 3., 2., 4.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize], device: &Device) -> Result<Self> {
        Self::from_vec(values.to_vec(), shape, device)
    }

    /// A tensor of row-major, little-endian values from a file or from bytes. It reads no more than it needs, straight
    /// into the tensor's memory on the CPU.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_reader(&[1, 0, 0, 1][..], &[2], DType::U16, &device)?;
    /// assert_eq!(x.to_vec::<u16>()?, [1, 256]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_reader(
        mut reader: impl Read,
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let len = checked_len("from_reader", shape)?;
        device.engine().check_size(dtype, len)?;
        let mut values = HostBuffer::allocate(dtype, len)?;
        reader.read_exact(values.bytes_mut()).map_err(|cause| {
            let bytes = len * dtype.size();
            Error::shape(
                "from_reader",
                shape,
                format!("it needs {bytes} bytes, and reading them failed: {cause}"),
            )
        })?;
        if dtype == DType::Bool {
            for byte in values.bytes_mut() {
                *byte = u8::from(*byte != 0);
            }
        }
        Self::from_host(values, shape, device)
    }

    /// A tensor from an array or a view in any layout. An owned array in standard layout enters the
    /// CPU without a copy.
    ///
    /// ```
    /// use anygpu::{Device, Tensor, ndarray::array};
    ///
    /// let array = array![[1f32, 2.], [3., 4.]];
    /// let tensor = Tensor::from_ndarray(array.t(), &Device::auto())?;
    /// assert_eq!(tensor.to_ndarray::<f32>()?, array.t().into_dyn());
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn from_ndarray<T: Element, S: Data<Elem = T>, D: Dimension>(
        array: ArrayBase<S, D>,
        device: &Device,
    ) -> Result<Self> {
        let (shape, len) = (array.shape().to_vec(), array.len());
        device.engine().check_size(T::DTYPE, len)?;
        let standard = if array.is_standard_layout() {
            array.into_owned()
        } else {
            array.as_standard_layout().into_owned()
        };
        // An array that was sliced in place still owns the elements around it.
        let (mut values, offset) = standard.into_raw_vec_and_offset();
        values.drain(..offset.unwrap_or(0));
        values.truncate(len);
        Self::from_vec(values, &shape, device)
    }

    /// The values in row-major order. This waits for the device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_element::<T>("to_vec")?;
        Ok(self.to_host().map_err(|error| error.with_async_form("to_vec_async"))?.into_vec())
    }

    /// As [`to_vec`](Self::to_vec), without a copy if this is the only tensor on CPU storage that
    /// it covers in row-major order.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        self.check_element::<T>("into_vec")?;
        let range = self.layout.as_range();
        let engine = self.device().clone();
        if range.is_some() {
            engine
                .engine()
                .verify(&self.node.evaluate()?.checks)
                .map_err(|error| error.with_async_form("to_vec_async"))?;
        }
        if self.node.storage().is_some_and(|storage| self.covers(storage))
            && let Some(storage) = Node::unshared_storage(&mut self.node)
            && let Memory::Host(values) = &mut storage.memory
        {
            return Ok(std::mem::replace(values, HostBuffer::from_vec(Vec::<T>::new())).into_vec());
        }
        self.to_vec()
    }

    /// The values as an array in standard layout.
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        self.clone().into_ndarray()
    }

    /// As [`to_ndarray`](Self::to_ndarray), without a copy where [`into_vec`](Self::into_vec) makes none.
    pub fn into_ndarray<T: Element>(self) -> Result<ArrayD<T>> {
        let shape = self.shape().to_vec();
        ArrayD::from_shape_vec(&shape[..], self.into_vec()?)
            .map_err(|error| Error::shape("into_ndarray", &shape, error.to_string()))
    }

    /// The value of a tensor that has just one.
    pub fn item<T: Element>(&self) -> Result<T> {
        self.check_item::<T>()?;
        Ok(self.to_vec().map_err(|error| error.with_async_form("item_async"))?[0])
    }

    /// As [`item`](Self::item), on every target.
    pub async fn item_async<T: Element>(&self) -> Result<T> {
        self.check_item::<T>()?;
        Ok(self.to_host_async().await?.into_vec()[0])
    }

    fn check_item<T: Element>(&self) -> Result<()> {
        if self.len() != 1 {
            return Err(Error::shape(
                "item",
                self.shape(),
                format!("it has {} elements, not one; reduce it, or use `to_vec`", self.len()),
            ));
        }
        self.check_element::<T>("item")
    }

    pub(crate) fn from_host(values: HostBuffer, shape: &[usize], device: &Device) -> Result<Self> {
        let dtype = values.dtype();
        if dtype.is_complex() {
            let parts = device.engine().upload(values.regrouped(dtype.real()))?;
            return Ok(Self::from_storage_of(dtype, parts, shape, device));
        }
        // On the CPU a check costs no more later, and most tensors never need one.
        let bounds = if device.info().api == Api::Cpu { None } else { values.bounds() };
        Ok(Self::from_storage(device.engine().upload(values)?, shape, device).with_bounds(bounds))
    }

    pub(crate) fn to_host(&self) -> Result<HostBuffer> {
        Ok(self.device().engine().download(self.to_source()?)?.regrouped(self.dtype()))
    }

    pub(super) async fn to_host_async(&self) -> Result<HostBuffer> {
        Ok(self.device().engine().download_async(self.to_source()?).await?.regrouped(self.dtype()))
    }

    /// What has to be read for its values.
    pub(super) fn to_source(&self) -> Result<Source> {
        let dense = self.detach().contiguous()?.as_reals()?.stored()?;
        Ok(Source { range: dense.layout.as_range().unwrap_or_default(), storage: dense.storage })
    }

    pub(super) fn check_element<T: Element>(&self, op: &'static str) -> Result<()> {
        let (own, asked) = (self.dtype(), T::DTYPE);
        if own != asked {
            return Err(Error::dtype(
                op,
                own,
                format!(
                    "asked for {asked}; ask for {own}, or convert with `cast(DType::{asked:?})`"
                ),
            ));
        }
        Ok(())
    }
}
