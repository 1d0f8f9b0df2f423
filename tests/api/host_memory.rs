//! Arrays in and out, and the memory that work on the CPU takes.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use anygpu::{
    Device, Tensor,
    ndarray::{Array, ShapeBuilder, s},
};

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The bytes that some work allocates, on a pool with just one thread.
pub fn allocated_by(work: impl FnOnce() + Send) -> usize {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let before = ALLOCATED.get();
        work();
        ALLOCATED.get() - before
    })
}

#[test]
fn a_chain_takes_no_memory_beyond_its_output() {
    let len = 1 << 22;
    let [a, b, c] = [1f32, 2., -2.]
        .map(|value| Tensor::from_vec(vec![value; len], &[len], &Device::cpu()).unwrap());
    let bytes = allocated_by(|| {
        assert_eq!(((&a * &b + &c).tanh() * 0.5 + &a).into_vec::<f32>().unwrap()[len - 1], 1.0)
    });
    assert!(bytes < 4 * len + 100_000, "{bytes}");
}

#[test]
fn a_steady_loop_allocates_no_tensors() {
    // No other test releases buffers of this length.
    let len = 100_003;
    let x = Tensor::from_vec(vec![1f32; len], &[len], &Device::cpu()).unwrap();
    let step = || allocated_by(|| drop(((&x + 1.0).eval().unwrap() * 2.0).eval().unwrap()));
    let [first, second] = [step(), step()];
    assert!(first >= 8 * len && second < len, "{first} bytes, and then {second}");
}

#[test]
fn an_owned_array_enters_and_leaves_without_a_copy() {
    let array = Array::from_shape_fn((3, 4), |(i, j)| (4 * i + j) as f32);
    let address = array.as_ptr();
    let back = Tensor::from_ndarray(array, &Device::cpu()).unwrap().into_ndarray::<f32>().unwrap();
    assert_eq!((back.as_ptr(), back[[2, 1]]), (address, 9.0));
}

#[test]
fn arrays_of_any_layout_keep_their_values() {
    let array = Array::from_shape_fn((4, 5), |(i, j)| (5 * i + j) as i32);
    let fortran = Array::from_shape_fn((4, 5).f(), |(i, j)| (5 * i + j) as i32);
    let row = array.row(1);
    for view in [
        array.t(),
        array.slice(s![..;-1, 1..;2]),
        array.slice(s![2..2, ..]),
        row.broadcast((3, 5)).unwrap(),
        fortran.view(),
    ] {
        assert_eq!(
            Tensor::from_ndarray(view, &Device::cpu()).unwrap().to_ndarray::<i32>().unwrap(),
            view.into_dyn()
        );
    }
    let cut = Tensor::from_ndarray(array.clone().slice_move(s![1..3, ..]), &Device::cpu()).unwrap();
    assert_eq!(cut.into_vec::<i32>().unwrap(), (5..15).collect::<Vec<_>>());
}

#[test]
#[cfg(feature = "serde")]
fn serde_keeps_values_only() {
    let tensor = Tensor::from_vec(vec![1u8, 2, 3, 4], &[2, 2], &Device::auto()).unwrap().t();
    let json = serde_json::to_string(&tensor).unwrap();
    assert_eq!(json, r#"{"u8":{"shape":[2,2],"values":[1,3,2,4]}}"#);
    let back: Tensor = serde_json::from_str(&json).unwrap();
    assert_eq!((back.device(), back.to_vec::<u8>().unwrap()), (&Device::cpu(), vec![1, 3, 2, 4]));
    assert!(
        serde_json::from_str::<Tensor>(&json.replace("[2,2]", "[5]"))
            .unwrap_err()
            .to_string()
            .contains("4 values")
    );
}

#[test]
#[cfg(feature = "serde")]
fn serde_has_one_form_for_each_dtype() {
    for (dtype, values) in [
        ("f32", "0.1,-2.5"),
        ("f16", "1.5,-65504.0"),
        ("bf16", "1.5,-256.0"),
        ("f64", "0.1,1.000000000000001"),
        ("i32", "-1,2147483647"),
        ("u32", "0,4294967295"),
        ("i64", "-1,9007199254740993"),
        ("u8", "0,255"),
        ("bool", "true,false"),
    ] {
        let json = format!(r#"{{"{dtype}":{{"shape":[2],"values":[{values}]}}}}"#);
        let tensor: Tensor = serde_json::from_str(&json).unwrap();
        assert_eq!(tensor.dtype().to_string(), dtype);
        assert_eq!(serde_json::to_string(&tensor).unwrap(), json);
    }
}
