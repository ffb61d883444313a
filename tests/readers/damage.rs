//! Files that are cut short, changed at random, or absurd. Each is refused, or gives a network that runs.

use gradgram::Function;
use gradgram::formats::{LoadOptions, Model};
use serde_json::json;

use crate::common::Random;
use crate::common::files::{Folder, state_dict};
use crate::onnx::{SPELLED_OUT, classifier, normalized};
use crate::sb3::dqn;
use crate::weights::{checkpoint, npz_members};
use crate::{outputs, zip};

/// `GRADGRAM_TRIALS` asks for a longer search.
pub fn trials() -> u64 {
    std::env::var("GRADGRAM_TRIALS").map_or(1500, |count| count.parse().unwrap())
}

pub fn mutate(bytes: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.count(3) {
        let [at, from] = [(); 2].map(|()| random.count(bytes.len()) - 1);
        match random.count(6) {
            1 => bytes.truncate(at + 1),
            2 => bytes.insert(at, bytes[from]),
            3 => bytes[at..].iter_mut().take(random.count(8)).for_each(|byte| *byte = 0xff),
            4 => bytes[at] = bytes[from],
            5 => bytes[at] = bytes[at].wrapping_add(random.pick(&[1, 255])),
            _ => bytes[at] ^= 1 << (random.count(8) - 1),
        }
    }
    bytes
}

fn survives(part: Option<&str>, damaged: impl Fn(&mut Random) -> Vec<u8>) {
    let (folder, options) = (
        Folder::new(),
        LoadOptions { activation: Some(Function::Relu), part: part.map(String::from), ..LoadOptions::default() },
    );
    let mut refused = 0;
    for seed in 0..trials() {
        match Model::load(folder.write("damaged", damaged(&mut Random::new(seed))), &options) {
            Ok(Model { network, .. }) => {
                assert_eq!(outputs(&network, &vec![0.5; network.inputs()]).len(), network.outputs())
            }
            Err(error) => {
                assert!(error.to_string().contains("damaged: "), "seed {seed}: {error}");
                refused += 1;
            }
        }
    }
    assert!((trials() / 4..trials()).contains(&refused), "{refused} were refused");
}

/// Damage to an archive mostly stops at its checksums, so its members are damaged too.
fn archive_survives(part: Option<&str>, members: &[(String, Vec<u8>)]) {
    let whole = zip(members);
    survives(part, |random| {
        let mut members = members.to_vec();
        let index = (random.count(2 * members.len()) - 1).min(members.len() - 1);
        members[index].1 = mutate(&members[index].1, random);
        if random.count(4) == 1 { mutate(&whole, random) } else { zip(&members) }
    });
}

#[test]
fn onnx() {
    for file in [classifier().file(21, "label probabilities"), normalized(SPELLED_OUT).file(13, "y")] {
        survives(None, |random| mutate(&file, random));
    }
}

#[test]
fn pytorch() {
    let stream = checkpoint().streamed();
    survives(None, |random| mutate(&stream, random));
    archive_survives(None, &checkpoint().members());
}

#[test]
fn stable_baselines() {
    let mut members = dqn("stable_baselines3.dqn", json!({}));
    // The last member takes most of the damage.
    members.swap(1, 2);
    archive_survives(Some("q_net"), &members);
}

#[test]
fn npz() {
    archive_survives(None, &npz_members(["W1", "b1", "W2", "b2"], true));
}

#[test]
fn safetensors() {
    let file =
        state_dict(&[("0.weight", &[2, 3], &[1.0; 6]), ("0.bias", &[2], &[1.0; 2]), ("2.weight", &[1, 2], &[1.0; 2])]);
    survives(None, |random| mutate(&file, random));
}

#[test]
fn a_file_cut_short_is_refused() {
    let onnx = classifier().file(21, "probabilities");
    for file in
        [onnx, checkpoint().streamed(), checkpoint().zipped(), zip(&npz_members(["W1", "b1", "W2", "b2"], false))]
    {
        for length in 0..file.len() {
            assert!(crate::load_with(&file[..length], Some(Function::Relu), None).is_err(), "{length} bytes");
        }
    }
}
