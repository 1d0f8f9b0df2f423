//! Checkpoints as they are published and passed around.

use std::{fs, io::Write, path::Path};

use anygpu::{DType, Device, Kernel, Tensor, TensorFile};

use crate::{
    assert_refused,
    files::{load, npy, safetensors},
    host_memory::allocated_by,
};

fn scalar(value: f32) -> Tensor {
    Tensor::full(&[], value, &Device::cpu()).unwrap()
}

fn load_index(folder: &Path, weight_map: &str) -> anygpu::Result<Vec<(String, f32)>> {
    let index = folder.join("model.safetensors.index.json");
    fs::write(
        &index,
        format!(
            "\u{feff}{{\r\n\"metadata\": {{\"total_size\": 12}}, \"weight_map\": {weight_map}}}"
        ),
    )
    .unwrap();
    anygpu::load(index, &Device::cpu())?
        .into_iter()
        .map(|(name, x)| Ok((name, x.item()?)))
        .collect()
}

#[test]
fn shards_load_as_one_and_stay_in_their_folder() -> anygpu::Result<()> {
    let outer = tempfile::tempdir().unwrap();
    let (folder, secret) = (outer.path().join("model"), outer.path().join("secret"));
    fs::create_dir(&folder).unwrap();
    anygpu::save(folder.join("1.safetensors"), [("a", scalar(1.0)), ("c", scalar(3.0))])?;
    anygpu::save(folder.join("2.safetensors"), [("b", scalar(2.0))])?;
    anygpu::save(&secret, [("a", scalar(9.0))])?;
    assert_eq!(
        load_index(
            &folder,
            r#"{"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}"#
        )?,
        [("a".into(), 1.0), ("b".into(), 2.0), ("c".into(), 3.0)]
    );
    for name in ["../secret", "x/../../secret", "..\\secret", secret.to_str().unwrap()] {
        assert_refused(
            load_index(&folder, &format!(r#"{{"a": {name:?}}}"#)),
            &["not within its folder"],
        );
    }
    assert_refused(
        load_index(&folder, r#"{"a": "3.safetensors"}"#),
        &["3.safetensors", "index.json"],
    );
    assert_refused(load_index(&folder, r#"{"z": "2.safetensors"}"#), &["`z`", "2.safetensors"]);
    assert_refused(load(br#"{"hidden_size": 768}"#), &["JSON", "model.safetensors"]);
    Ok(())
}

#[test]
fn every_fp8_value_widens_exactly() {
    for (dtype, fraction_bits, bias) in [("F8_E4M3", 3, 7), ("F8_E5M2", 2, 15)] {
        let header =
            format!(r#"{{"x":{{"dtype":"{dtype}","shape":[256],"data_offsets":[0,256]}}}}"#);
        let x = &load(&safetensors(&header, &(0..=255).collect::<Vec<u8>>())).unwrap()["x"];
        for (byte, found) in (0i32..).zip(x.cast(DType::F64).to_vec::<f64>().unwrap()) {
            let (exponent, fraction) = ((byte & 127) >> fraction_bits, byte % (1 << fraction_bits));
            let size = match (dtype, byte & 127) {
                ("F8_E5M2", 124) => f64::INFINITY,
                ("F8_E5M2", 125..) | (_, 127) => f64::NAN,
                _ => {
                    f64::from(fraction + (exponent.min(1) << fraction_bits))
                        * 2f64.powi(exponent.max(1) - bias - fraction_bits)
                }
            };
            let expected = if byte < 128 { size } else { -size };
            assert!(
                found.to_bits() == expected.to_bits() || (found.is_nan() && size.is_nan()),
                "{dtype} {byte}: {found}"
            );
        }
    }
}

#[test]
fn a_file_is_listed_and_read_in_part() -> anygpu::Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::cpu());
    for name in ["a.safetensors", "a.npz"] {
        let path = folder.path().join(name);
        anygpu::save(
            &path,
            [("huge", Tensor::ones(&[1000, 1001], DType::I64, &cpu)?), ("small", scalar(5.0))],
        )?;
        let bytes = allocated_by(|| {
            let mut file = TensorFile::open(&path).unwrap();
            let huge = &file.tensors()["huge"];
            assert_eq!((&huge.shape[..], huge.dtype), (&[1000, 1001][..], Some(DType::I64)));
            assert_eq!(file.load("small", &cpu).unwrap().item::<f32>().unwrap(), 5.0);
            assert_refused(file.load("smal", &cpu), &["`smal`", "`small`"]);
        });
        assert!(bytes < 1 << 20, "{bytes}");
    }
    Ok(())
}

#[test]
fn saved_files_carry_their_format_and_metadata() -> anygpu::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, tensors) = (folder.path().join("a.safetensors"), [("x", scalar(1.0))]);
    let metadata = || {
        let bytes = fs::read(&path).unwrap();
        let mut values =
            serde_json::Deserializer::from_slice(&bytes[8..]).into_iter::<serde_json::Value>();
        values.next().unwrap().unwrap()["__metadata__"].take()
    };
    anygpu::save(&path, tensors.clone())?;
    assert_eq!(metadata(), serde_json::json!({"format": "pt"}));
    anygpu::save_with_metadata(&path, tensors.clone(), [("étape", "\"7\"")])?;
    assert_eq!(metadata(), serde_json::json!({"format": "pt", "étape": "\"7\""}));
    assert_eq!(TensorFile::open(&path)?.metadata()["étape"], "\"7\"");
    assert_refused(
        anygpu::save_with_metadata(path.with_extension("npz"), tensors, [("a", "b")]),
        &["metadata"],
    );
    Ok(())
}

#[test]
fn an_archive_from_a_mac_loads() {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let array = npy("'|u1'", "False", "()", &[7]);
    for (name, bytes) in
        [(".DS_Store", &b"Bud1"[..]), ("x.npy", &array), ("__MACOSX/._x.npy", b"\0\x05")]
    {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    let named = load(archive.finish().unwrap().get_ref()).unwrap();
    assert_eq!((named.len(), named["x"].item::<u8>().unwrap()), (1, 7));
}

#[test]
fn a_csv_is_called_what_it_is() {
    for text in ["1,2\n", "1", "\u{feff}a;b\r\n1;2\r\n3;4\r\n", "0.5\t1.5\n2.5\t3.5\n"] {
        assert_refused(load(text.as_bytes()), &["CSV", "np.save"]);
    }
}

#[cfg(unix)]
#[test]
fn saving_over_a_file_keeps_its_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let file = tempfile::NamedTempFile::new().unwrap();
    // Only root may, and for others the file is their own before and after.
    let _ = chown(&file, Some(1234), Some(5678));
    let owner = || fs::metadata(&file).map(|file| (file.uid(), file.gid())).unwrap();
    let before = owner();
    scalar(1.0).save_npy(&file).unwrap();
    assert_eq!(owner(), before);
}

#[test]
fn kernels_load_as_editors_save_them() {
    let (file, text) = (
        tempfile::NamedTempFile::new().unwrap(),
        "\u{feff}// größe\r\n@compute @workgroup_size(1) fn main() {}",
    );
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        fs::write(&file, bytes).unwrap();
        Kernel::from_file(&file).unwrap();
    }
    fs::write(&file, b"// gr\xf6\xdfe").unwrap();
    assert_refused(Kernel::from_file(&file), &["UTF-8"]);
}
