//! What explicit kernels are refused, and what their text needs. `halocline-jit` runs them.

use std::cell::Cell;

use halocline_codegen::kernel::{Builder, CopyGroup, Group};
use halocline_codegen::{CudaOptions, CudaTarget, Error, Expr, Kernel, Stencil};

type Body = for<'k> fn(Builder<'k>);

fn refusal(body: Body) -> String {
    Kernel::build("bad", body).unwrap_err().to_string()
}

/// Whether `condition` may guard a sync of a tile of 8, of a warp, of the block and of the grid.
fn allowed(condition: for<'k> fn(Builder<'k>) -> Expr<'k, bool>) -> [bool; 4] {
    [0, 1, 2, 3].map(|group| {
        let built = Kernel::build("guarded", |k| {
            k.when(condition(k), || match group {
                0 => k.block().tile(8).sync(),
                1 => k.block().tile(32).sync(),
                2 => k.block().sync(),
                _ => k.grid().sync(),
            });
        });
        assert!(
            matches!(built, Ok(_) | Err(Error::Divergent { .. })),
            "{built:?}"
        );
        built.is_ok()
    })
}

#[test]
fn a_barrier_needs_a_condition_that_its_group_agrees_on() {
    const NONE: [bool; 4] = [false; 4];
    const TILE: [bool; 4] = [true, false, false, false];
    const WARP: [bool; 4] = [true, true, false, false];
    const BLOCK: [bool; 4] = [true, true, true, false];
    const GRID: [bool; 4] = [true; 4];
    fn rank(k: Builder<'_>) -> Expr<'_, u32> {
        k.thread_idx().x
    }
    assert_eq!(allowed(|k| rank(k).lt(4)), NONE);
    assert_eq!(allowed(|k| k.grid().thread_rank().lt(4)), NONE);
    assert_eq!(allowed(|k| k.scalar::<bool>("on")), GRID);
    assert_eq!(allowed(|k| k.grid().is_valid()), GRID);
    assert_eq!(allowed(|k| k.block().index().eq(0)), BLOCK);
    assert_eq!(allowed(|k| k.block().tile(8).meta_group_rank().eq(0)), TILE);
    assert_eq!(allowed(|k| k.input::<bool>("x").at(0)), GRID);
    assert_eq!(
        allowed(|k| k.input::<bool>("x").at(k.block().index())),
        BLOCK
    );
    assert_eq!(allowed(|k| k.input::<bool>("x").at(rank(k))), NONE);
    // Another thread may write between two threads' reads.
    assert_eq!(allowed(|k| k.output::<bool>("x").at(0)), NONE);
    assert_eq!(
        allowed(|k| k.output::<u32>("x").fetch_add(0, 1).eq(0)),
        NONE
    );
    assert_eq!(allowed(|k| k.block().tile(32).any(rank(k).eq(0))), WARP);
    assert_eq!(allowed(|k| k.block().tile(8).shfl(rank(k), 3).eq(0)), TILE);
    assert_eq!(
        allowed(|k| k.block().tile(8).shfl(rank(k), rank(k)).eq(0)),
        NONE
    );
    assert_eq!(
        allowed(|k| k.block().tile(8).shfl_xor(rank(k), 1).eq(0)),
        NONE
    );
    assert_eq!(allowed(|k| k.block().tile(32).sum(rank(k)).eq(0)), WARP);
    assert_eq!(allowed(|k| k.block().sum(rank(k)).eq(0)), BLOCK);
    assert_eq!(
        allowed(|k| k.block().reduce(rank(k), |a, b| a + b + rank(k)).eq(0)),
        NONE
    );
    assert_eq!(allowed(|k| k.block().broadcast(rank(k)).eq(0)), BLOCK);
    assert_eq!(allowed(|k| k.grid().max(rank(k)).eq(0)), GRID);
    assert_eq!(allowed(|k| k.grid().broadcast(rank(k)).eq(0)), GRID);
    // Constants that control flow has chosen between, or counted with.
    assert_eq!(
        allowed(|k| k.branch(
            rank(k).eq(0),
            || Expr::constant(true),
            || Expr::constant(false)
        )),
        NONE
    );
    assert_eq!(
        allowed(|k| k.range(0, rank(k)).fold(false, |odd, _| !odd)),
        NONE
    );
    assert_eq!(allowed(|k| k.range(0, 5).fold(false, |odd, _| !odd)), GRID);
}

#[test]
fn divergence_is_followed_round_a_loop() {
    // The thread's rank reaches `a` only in the third round.
    let slow: Body = |k| {
        let _ = k
            .range(0, 9)
            .fold_many([Expr::constant(0u32); 3], |[a, b, c], _| {
                k.when(a.eq(0), || k.block().sync());
                [b, c, k.thread_idx().x]
            });
    };
    let uneven: Body = |k| k.grid().strided(1000).for_each(|_| k.block().sync());
    let in_test: Body = |k| {
        let test = |n| {
            k.block().sync();
            k.thread_idx().x.gt(n)
        };
        let _ = k.repeat_while(Expr::constant(0u32), test, |n| n + 1);
    };
    let reduction: Body = |k| {
        k.block()
            .leader(|| k.output("y").store(0, k.block().sum(k.thread_idx().x)))
    };
    for body in [slow, uneven, in_test, reduction] {
        assert!(refusal(body).contains("every thread of the block must reach this barrier"));
    }
    Kernel::build("even", |k| {
        k.grid().block_strided(1000).for_each(|_| k.block().sync())
    })
    .unwrap();
}

#[test]
fn a_refusal_names_the_users_lines() {
    let first = line!();
    let error = Kernel::build("bad", |k| {
        k.when(k.thread_idx().x.lt(4), || {
            let _ = k.grid().sum(k.thread_idx().x);
        });
    });
    let Err(Error::Divergent { at, control, .. }) = error else {
        panic!("{error:?}");
    };
    assert_eq!((at.file(), at.line()), (file!(), first + 3));
    assert_eq!((control.file(), control.line()), (file!(), first + 2));
}

#[test]
fn a_value_cannot_leave_its_branch_or_loop() {
    let from_branch: Body = |k| {
        let (x, leaked) = (k.output::<f64>("x"), Cell::new(Expr::constant(0.0)));
        k.block().leader(|| leaked.set(x.at(0)));
        x.store(1, leaked.get() + 1.0);
    };
    let into_sibling: Body = |k| {
        let (x, leaked) = (k.output::<i64>("x"), Cell::new(Expr::constant(0)));
        k.range(0, 4).for_each(|i| leaked.set(i));
        k.range(0, 4).for_each(|i| x.store(i, i + leaked.get()));
    };
    let as_result: Body = |k| {
        let leaked = Cell::new(Expr::constant(0));
        k.range(0, 4).for_each(|i| leaked.set(i));
        let _ = k.range(0, 4).fold(0, |_, _| leaked.get());
    };
    for body in [from_branch, into_sibling, as_result] {
        assert!(matches!(
            Kernel::build("bad", body),
            Err(Error::OutOfScope { .. })
        ));
    }
}

#[test]
fn mistakes_name_their_cause() {
    fn copy(k: Builder<'_>, to: i32, count: i32, alignment: u32) {
        let (to, from) = (k.shared::<f32>(64).offset(to), k.input("x").offset(0));
        k.block().memcpy_async_aligned(to, from, count, alignment);
    }
    let cases: [(Body, &str); 16] = [
        (|k| k.block().tile(3).sync(), "not 3"),
        (|k| k.block().tile(64).sync(), "not 64"),
        (
            |k| k.shared::<f64>(0).store(k.thread_idx().x, 0.0),
            "at least one",
        ),
        (
            |k| k.shared::<f64>(6145).store(0, 0.0),
            "use `dynamic_shared`",
        ),
        (
            |k| k.shared::<f64>(4).store(4, 0.0),
            "index 4 is outside an array of 4",
        ),
        (|k| k.shared::<u32>(4).atomic_add(0, 1), "nothing is stored"),
        (
            |k| k.range(0, 4).step_by(0).for_each(|_| ()),
            "positive, not 0",
        ),
        (|k| k.fix_block([64, 32, 1]), "1 to 1024 threads"),
        (
            |k| {
                k.fix_block([48, 1, 1]);
                k.block().tile(32).sync()
            },
            "48 threads cannot be split into tiles of 32",
        ),
        (
            |k| k.output::<f64>("x").store(0, k.input::<f64>("x").at(0)),
            "two different arguments",
        ),
        (|k| copy(k, 0, 8, 12), "power of two"),
        (|k| copy(k, 1, 8, 16), "target's offset is 4 bytes"),
        (|k| copy(k, 0, 6, 16), "size is 24 bytes"),
        (|k| copy(k, 60, 8, 4), "60..68 is outside an array of 64"),
        (
            |k| {
                k.block().memcpy_async(
                    k.shared::<f32>(64).offset(k.thread_idx().x),
                    k.input("x").offset(0),
                    1,
                )
            },
            "the same in every thread of the block",
        ),
        (
            |k| drop(k.branch(true, || vec![Expr::constant(1)], Vec::new)),
            "(i32) and another ()",
        ),
    ];
    for (body, cause) in cases {
        let message = refusal(body);
        assert!(message.contains(cause), "{message}");
        assert!(
            message.contains(file!()) || cause.contains("arguments"),
            "{message}"
        );
    }
}

#[test]
fn a_stencil_needs_fitting_arrays() {
    let double = Stencil::build("double", 1, |k| k.store("y", 2.0 * k.load::<f64>("x"))).unwrap();
    let error = |body: &dyn for<'k> Fn(Builder<'k>) -> Vec<halocline_codegen::kernel::Cell<'k>>| {
        Kernel::build("bad", |k| k.update(&double, &body(k), &[], [0; 3]))
            .unwrap_err()
            .to_string()
    };
    assert!(error(&|_| Vec::new()).contains("takes 2 arrays and 0 scalars, not 0 and 0"));
    assert!(
        error(&|k| vec![k.output::<f32>("a").cell(0, [0; 3]); 2])
            .contains("`x` as f64, but `a` holds f32")
    );
    assert!(
        error(&|k| vec![k.input::<f64>("a").cell(0, [0; 3]); 2])
            .contains("writes `y`, but `a` is an input")
    );
}

#[test]
fn any_grid_sync_makes_a_kernel_cooperative() {
    let cases: [(Body, bool); 6] = [
        (|k| k.grid().sync(), true),
        (
            |k| {
                k.range(0, 2)
                    .for_each(|_| k.when(true, || Group::sync(k.grid())))
            },
            true,
        ),
        (
            |k| k.output("y").store(0, k.grid().sum(k.thread_idx().x)),
            true,
        ),
        (
            |k| k.output("y").store(0, k.grid().broadcast(k.thread_idx().x)),
            true,
        ),
        (|k| k.output("y").store(0, k.grid().thread_rank()), false),
        (|k| k.block().sync(), false),
    ];
    for (body, cooperative) in cases {
        assert_eq!(
            Kernel::build("k", body).unwrap().is_cooperative(),
            cooperative
        );
    }
}

fn copies(k: Builder<'_>) {
    let (stage, x) = (k.shared::<f32>(64), k.input("x"));
    k.block().memcpy_async(stage.offset(0), x.offset(0), 32);
    k.block().memcpy_async(stage.offset(32), x.offset(0), 32);
}

#[test]
fn headers_are_included_once_and_only_where_used() {
    const GROUPS: &str = "<cooperative_groups.h>";
    const COPIES: &str = "<cooperative_groups/memcpy_async.h>";
    let cases: [(Body, &[&str]); 4] = [
        (
            |k| {
                let x = k.output::<f64>("x");
                x.atomic_add(
                    0,
                    k.block()
                        .sum(k.grid().strided(9).fold(0.0, |sum, i| sum + x.at(i))),
                );
            },
            &[],
        ),
        (|k| (0..2).for_each(|_| k.grid().sync()), &[GROUPS]),
        (copies, &[GROUPS, COPIES]),
        (
            |k| {
                k.block().memcpy_async_aligned(
                    k.shared::<f32>(4).offset(0),
                    k.input("x").offset(0),
                    4,
                    16,
                )
            },
            &[GROUPS, COPIES, "<cuda/barrier>"],
        ),
    ];
    for (body, headers) in cases {
        let text = Kernel::build("k", body)
            .unwrap()
            .to_cuda(&CudaOptions::new())
            .unwrap();
        let included: Vec<_> = text
            .lines()
            .filter_map(|line| line.strip_prefix("#include "))
            .collect();
        assert_eq!(included, headers);
    }
}

#[test]
fn a_missing_feature_names_what_it_needs_and_what_there_is() {
    let cases: [(Body, _, _, &str); 5] = [
        (
            |k| k.grid().sync(),
            ((10, 2), 70),
            ((11, 0), 70),
            "the grid group needs CUDA 11.0 on sm_60",
        ),
        (
            |k| k.grid().sync(),
            ((12, 0), 52),
            ((12, 0), 60),
            "the grid group needs CUDA 11.0 on sm_60",
        ),
        (
            copies,
            ((11, 0), 80),
            ((11, 1), 80),
            "`memcpy_async` needs CUDA 11.1",
        ),
        (
            |k| k.output("y").store(0, k.grid().block_rank()),
            ((11, 5), 80),
            ((11, 6), 80),
            "`grid.block_rank` needs CUDA 11.6",
        ),
        (
            |k| k.output("y").store(0, k.block().num_threads()),
            ((11, 5), 80),
            ((11, 6), 80),
            "`block.num_threads` needs CUDA 11.6",
        ),
    ];
    for (body, lacking, enough, needs) in cases {
        let [lacking, enough] = [lacking, enough].map(|(version, sm)| CudaTarget::new(version, sm));
        let print = |target| {
            Kernel::build("k", body)
                .unwrap()
                .to_cuda(&CudaOptions::new().target(target))
        };
        let message = print(lacking).unwrap_err().to_string();
        assert!(
            message.starts_with(needs) && message.ends_with(&lacking.to_string()),
            "{message}"
        );
        print(enough).unwrap();
    }
}

#[test]
fn a_stencil_launch_covers_any_box_within_cudas_limits() {
    let extents = [1, 2, 3, 65, 70_000];
    for axes in 1..=3 {
        let stencil = Stencil::build("heat", axes, |k| {
            k.store("v", halocline_codegen::laplacian(k.load::<f32>("u"), 2))
        })
        .unwrap();
        for n in 0..extents.len().pow(axes as u32) {
            let extent = |axis: usize| {
                if axis + axes < 3 {
                    1
                } else {
                    extents[n / 5usize.pow(2 - axis as u32) % 5]
                }
            };
            let cells = [0, 1, 2].map(extent);
            if cells.iter().product::<u64>() > 1 << 36 {
                continue;
            }
            let geometry = stencil.cuda_geometry(cells, 132).unwrap();
            let [x, y, z] = geometry.block().map(u64::from);
            let covered = u64::from(geometry.blocks()) * x * y * z * geometry.cells_per_thread();
            assert!(x * y * z <= 256 && z <= 64, "{cells:?}: {geometry:?}");
            let wanted = cells.iter().product::<u64>();
            assert!(
                (wanted..8 * wanted).contains(&covered),
                "{cells:?}: {geometry:?}"
            );
        }
    }
}
