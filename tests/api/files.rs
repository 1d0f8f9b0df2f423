//! Files that are odd or damaged, and saves that fail. `tests/python` covers the real packages' files.

use std::{collections::BTreeMap, fs};

use anygpu::{DType, Device, Tensor};

use crate::{assert_refused, host_memory::allocated_by};

pub fn load(bytes: &[u8]) -> anygpu::Result<BTreeMap<String, Tensor>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("données"), bytes).unwrap();
    anygpu::load(folder.path().join("données"), &Device::cpu())
}

pub fn npy(descr: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn saved(name: &str) -> Vec<u8> {
    let (folder, x) =
        (tempfile::tempdir().unwrap(), Tensor::arange(0..6, DType::F32, &Device::cpu()).unwrap());
    let path = folder.path().join(name);
    if name.ends_with("npy") {
        x.save_npy(&path)
    } else {
        anygpu::save(&path, [("x", &x), ("größe", &x.cast(DType::U8))])
    }
    .unwrap();
    fs::read(path).unwrap()
}

#[test]
fn odd_but_valid_files() {
    let big_endian =
        load(&npy("'>i2'", "True", "(2L, 2L)", &[0, 1, 0, 2, 255, 253, 1, 0])).unwrap();
    assert_eq!(big_endian["arr_0"].to_vec::<i16>().unwrap(), [1, -3, 2, 256]);
    let greatest = load(&npy("'<u8'", "False", "(1,)", &[255; 8])).unwrap();
    assert_eq!(greatest["arr_0"].item::<u64>().unwrap(), u64::MAX);
    assert!(
        load(&npy("'|b1'", "False", "()", &[7])).unwrap()["arr_0"]
            .equal(true)
            .item::<bool>()
            .unwrap()
    );
    let header = r#"{"__metadata__":{"a":"b"},"y":{"dtype":"F32","shape":[],"data_offsets":[1,5]},"x":{"dtype":"I8","shape":[1],"data_offsets":[0,1]}}"#;
    let unaligned = load(&safetensors(header, &[255, 0, 0, 192, 63])).unwrap();
    assert_eq!(
        (unaligned["x"].item::<i8>().unwrap(), unaligned["y"].item::<f32>().unwrap()),
        (-1, 1.5)
    );
    for name in ["a.NPZ", "a.safetensors", "a"] {
        assert_eq!(
            load(&saved(name)).unwrap()["größe"].to_vec::<u8>().unwrap(),
            [0, 1, 2, 3, 4, 5]
        );
    }
}

#[test]
fn wrong_files_are_named_before_any_large_allocation() {
    let lying = r#"{"x":{"dtype":"F32","shape":[1000000000],"data_offsets":[0,4000000000]}}"#;
    for (bytes, cause) in [
        (b"\x80\x04\x95 a pickled list".to_vec(), "pickle"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n".to_vec(), "git lfs pull"),
        (b"<!DOCTYPE html>".to_vec(), "web page"),
        (b"1,2,3\n4,5,6\n".to_vec(), "np.save"),
        (Vec::new(), "empty"),
        (npy("'|O'", "False", "(2,)", b""), "object array"),
        (npy("[('a', '<f4')]", "False", "(2,)", b""), "structured"),
        (npy("'<c32'", "False", "(2,)", b""), "complex128"),
        (npy("'<f4'", "False", "(1000000000,)", b"1234"), "4000000000 bytes, and 4"),
        (npy("'<f4'", "False", "(4294967296, 4294967296, 0)", b""), "impossible shape"),
        (npy("'<f4'", "False", "(-1,)", b""), "damaged"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "4294967295"),
        (safetensors(lying, b"1234"), "4000000000 bytes, and 4"),
        (safetensors(&lying.replace("[0,4000000000]", "[0,4]"), b"1234"), "damaged"),
        ([&u64::MAX.to_le_bytes()[..], b"{\"x\""].concat(), "header claims"),
    ] {
        assert!(allocated_by(|| assert_refused(load(&bytes), &["données", cause])) < 1 << 20);
    }
}

#[test]
fn every_cut_is_refused_and_no_damage_panics() {
    for name in ["a.npy", "a.npz", "a.safetensors"] {
        let bytes = saved(name);
        for at in 0..bytes.len() {
            assert!(!anygpu::internals::loads(&bytes[..at]), "{name} loads when cut to {at} bytes");
            for value in [0, b'9', 0xff] {
                anygpu::internals::loads(&[&bytes[..at], &[value], &bytes[at + 1..]].concat());
            }
        }
    }
    let mut archive = saved("a.npz");
    let five = archive.windows(4).position(|window| window == 5f32.to_le_bytes()).unwrap();
    archive[five] = 1;
    assert_refused(load(&archive), &["`x`", "checksum"]);
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    let (folder, x) =
        (tempfile::tempdir().unwrap(), Tensor::ones(&[2], DType::F32, &Device::cpu()).unwrap());
    let path = folder.path().join("old.npz");
    fs::write(&path, "old").unwrap();
    assert_refused(
        anygpu::save(&path, [("a", x.clone()), ("b", x.cast(DType::BF16))]),
        &["`b`", "bf16", "safetensors"],
    );
    assert_refused(anygpu::save(&path, [("a", &x), ("a", &x)]), &["`a`"]);
    assert_refused(x.save_npy(folder.path().join("missing/x.npy")), &["missing", "create it"]);
    assert_eq!(
        (fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()),
        (b"old".to_vec(), 1)
    );
}

#[test]
#[cfg(unix)]
fn saving_keeps_permissions_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, x) =
        (tempfile::tempdir().unwrap(), Tensor::ones(&[2], DType::F32, &Device::cpu()).unwrap());
    let [plain, new, link] = ["plain", "new.npy", "link.npy"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    x.save_npy(&new).unwrap();
    assert_eq!(mode(&new), mode(&plain));
    fs::set_permissions(&new, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("new.npy", &link).unwrap();
    (x * 2).save_npy(&link).unwrap();
    assert_eq!(
        (
            link.is_symlink(),
            mode(&new),
            Tensor::load_npy(&new, &Device::cpu()).unwrap().to_vec::<f32>().unwrap()
        ),
        (true, 0o640, vec![2.0; 2])
    );
}

#[test]
fn the_written_bytes_are_the_standard_ones() {
    let header = r#"{"__metadata__":{"format":"pt"},"größe":{"data_offsets":[24,30],"dtype":"U8","shape":[6]},"x":{"data_offsets":[0,24],"dtype":"F32","shape":[6]}}      "#;
    let values: Vec<u8> = (0..6).flat_map(|x| (x as f32).to_le_bytes()).collect();
    assert_eq!(
        saved("a.safetensors"),
        safetensors(header, &[&values[..], &[0, 1, 2, 3, 4, 5]].concat())
    );
    assert!(
        saved("a.npy").starts_with(
            b"\x93NUMPY\x01\x00\x76\x00{'descr': '<f4', 'fortran_order': False, 'shape': (6, ), }"
        ) && saved("a.npy")[128..] == values
    );
}

#[test]
fn a_missing_file_is_told_from_a_damaged_one() {
    let kind = |result| match result {
        Err(anygpu::Error::File { kind, .. }) => kind,
        _ => panic!("not a file's error"),
    };
    assert_eq!(kind(anygpu::load("no such file", &Device::cpu())), std::io::ErrorKind::NotFound);
    assert_eq!(kind(load(&saved("x.npy")[..70])), std::io::ErrorKind::InvalidData);
    assert_eq!(kind(anygpu::load(".", &Device::cpu())), std::io::ErrorKind::IsADirectory);
    // An entry that claims to be deflated, and starts with a block of no known type.
    let mut archive = saved("x.npz");
    for (mark, offset, byte) in [(b"PK\x03\x04", 8, 8), (b"PK\x01\x02", 10, 8), (b"\x93NUM", 0, 7)]
    {
        let at = archive.windows(4).position(|bytes| bytes == mark).unwrap();
        archive[at + offset] = byte;
    }
    assert_eq!(kind(load(&archive)), std::io::ErrorKind::InvalidData);
}
