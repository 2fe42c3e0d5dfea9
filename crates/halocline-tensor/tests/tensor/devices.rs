//! Coherence across devices that another crate defines.

use std::sync::Barrier;
use std::thread;

use halocline_tensor::{Host, SharedTensor};

use crate::model::Rig;
use crate::toy::{FAIL_AFTER, Knows, Toy};

#[test]
fn any_operations_agree_with_a_vector_in_the_fewest_transfers() {
    let routes = [
        ([Knows::Nothing, Knows::Nothing], [false, false]),
        ([Knows::Push, Knows::Nothing], [true, false]),
        ([Knows::Pull, Knows::Nothing], [false, true]),
        ([Knows::Pull, Knows::Pull], [true, true]),
    ];
    for ([first, second], direct) in routes {
        let rig = Rig {
            devices: [Toy(1, first), Toy(2, second)],
            direct,
            arm: |passes| FAIL_AFTER.set(Some(passes)),
            disarm: || FAIL_AFTER.take().is_none(),
        };
        rig.check(500);
    }
}

#[test]
fn views_on_many_devices_live_side_by_side() {
    let tensor = SharedTensor::from_slice(3, &[1, 2, 3]).unwrap();
    let on_host = tensor.read(&Host).unwrap();
    let views: Vec<_> = (0..100)
        .map(|id| tensor.read(&Toy(id, Knows::Nothing)).unwrap())
        .collect();
    assert!(views.iter().all(|view| view.values == on_host[..]));
    assert_eq!(tensor.transfers().uploads.count, 100);
}

#[test]
fn threads_that_read_at_once_share_one_transfer() {
    let [source, target] = [1, 2].map(|id| Toy(id, Knows::Nothing));
    let mut tensor = SharedTensor::new(100_000).unwrap();
    tensor.fill(&source, 7u32).unwrap();
    let start = Barrier::new(8);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                assert_eq!(tensor.read(&target).unwrap().values[99_999], 7);
                assert_eq!(tensor.read(&Host).unwrap()[0], 7);
            });
        }
    });
    let transfers = tensor.transfers();
    assert_eq!((transfers.downloads.count, transfers.uploads.count), (1, 1));
}

#[test]
fn refusals_name_the_cause_and_the_remedy() {
    let device = Toy(1, Knows::Nothing);
    let mut tensor = SharedTensor::<u8>::new((2, 3)).unwrap();
    let unwritten = tensor.read(&Host).unwrap_err().to_string();
    assert!(
        unwritten.contains("write it with `write_only`"),
        "{unwritten}"
    );

    tensor.fill(&device, 1).unwrap();
    let only_copy = tensor.release(&device).unwrap_err().to_string();
    assert!(only_copy.starts_with("toy 1 holds the only current copy"));
    let reshaped = tensor.reshape(7).unwrap_err().to_string();
    assert_eq!(reshaped, "the new shape holds 7 elements but must hold 6");
    let short = tensor.read_region(&[0..2, 0..2], &mut [0; 3]).unwrap_err();
    assert!(short.to_string().ends_with("3 elements but must hold 4"));
}
