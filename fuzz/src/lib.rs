//! What the fuzz targets share: a small database on a simulated disk, and everything that can be done to it.

#[path = "../../tests/tests/durability/disk.rs"]
pub mod disk;
#[path = "../../tests/tests/durability/forge.rs"]
pub mod forge;
#[path = "../../tests/tests/durability/specimen.rs"]
pub mod specimen;

/// Writes the inputs that a target starts from into `corpus/TARGET`.
pub fn seed(target: &str, inputs: impl IntoIterator<Item = Vec<u8>>) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    std::fs::create_dir_all(&folder).unwrap();
    for (at, input) in inputs.into_iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{at}")), input).unwrap();
    }
}
