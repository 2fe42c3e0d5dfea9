//! Every shared check, under each form of exchange, in a program that starts MPI itself.

use halocline_domain::{
    Decomposition, ExchangePlan, Halo, Launcher, Layout, Result, World, launch, launch_on,
};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use ndarray::Array1;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::common::{self, properties, random};

type Check = fn(&World) -> Result<()>;

macro_rules! table {
    ($($module:ident::$check:ident: $ranks:expr,)*) => {
        const CHECKS: &[(Check, &[usize])] = &[$((common::$module::$check, &$ranks)),*];
    };
}
common::checks!(table);

/// Random cases for each form. The seed is the same on all ranks.
const CASES: u32 = 12;

/// Whether `rank` uses shared memory under the form `name`.
fn shares(name: &str, rank: usize) -> bool {
    match name {
        "shared" => true,
        "messages" | "pieces" => false,
        "mixed" => rank % 3 != 2,
        _ => panic!("there is no form `{name}`"),
    }
}

pub fn run(names: &[String]) -> Result<()> {
    let universe = mpi::initialize().unwrap();
    let comm = universe.world();
    crate::assert_size(comm.size() as usize);
    assert!(!names.is_empty(), "name a form");
    let mut runner = TestRunner::new(random::config(CASES));
    for name in names {
        let launcher = Launcher::new().shared_memory(shares(name, comm.rank() as usize));
        let launcher = if name == "pieces" {
            launcher.message_limit(100)
        } else {
            launcher
        };
        launcher.launch_on(&comm, |world| {
            the_form_is_in_use(world, name)?;
            our_traffic_is_private(world, &comm)?;
            all_checks(world, &mut runner)
        })?;
    }
    a_lent_communicator_outlives_its_launch(&comm)?;
    // `launch` joins the running job, and leaves it running.
    launch(|world| {
        crate::assert_size(world.size());
        let cores = std::thread::available_parallelism().unwrap().get();
        if std::env::var("MPI_SETUP").unwrap() == "openmpi" {
            // These ranks are unbound, on one node.
            assert_eq!(world.core_share(), (cores / world.size()).max(1));
        }
        world.barrier()
    })?;
    assert!(!mpi::environment::is_finalized());
    if std::env::var("MPI_SETUP").unwrap() == "mpich-tcp" {
        // Over TCP, `MPI_Finalize` of MPICH 4.0 may hang in any program. All have passed by now.
        comm.barrier();
        if comm.rank() == 0 {
            comm.abort(0);
        }
        comm.barrier();
    }
    Ok(())
}

fn a_lent_communicator_outlives_its_launch(comm: &impl Communicator) -> Result<()> {
    let kept = std::cell::OnceCell::new();
    let lent = launch_on(comm, |world| -> Result<_> {
        let group = world.split(0)?;
        Ok(kept.get_or_init(|| group).communicator().unwrap())
    })?;
    lent.barrier();
    assert_eq!(lent.size(), comm.size());
    Ok(())
}

/// Runs each check that fits, on as many of the first ranks as it needs.
fn all_checks(world: &World, runner: &mut TestRunner) -> Result<()> {
    let mut groups = vec![None; world.size()];
    groups.push(Some(world.clone()));
    let mut on_first = |ranks: usize, check: &dyn Fn(&World) -> Result<()>| {
        let is_member = world.rank() < ranks;
        let group = match &mut groups[ranks] {
            Some(group) => group,
            none => none.insert(world.split(is_member.into())?),
        };
        if is_member { check(group) } else { Ok(()) }
    };
    for (check, counts) in CHECKS {
        counts
            .iter()
            .filter(|&&ranks| ranks <= world.size())
            .try_for_each(|&ranks| on_first(ranks, check))?;
    }
    for _ in 0..CASES {
        let (grid, specs) = random::case(world.size())
            .new_tree(runner)
            .unwrap()
            .current();
        on_first(grid.ranks(), &|world| properties::all(world, &grid, &specs))?;
    }
    Ok(())
}

fn ring(world: &World) -> Result<ExchangePlan> {
    let grid = Decomposition::new(&[world.size()], world.size())?.with_periodic(&[true])?;
    ExchangePlan::new(
        world,
        &grid,
        &[Halo::new::<usize>(&Layout::cells("u", &grid, 1))],
    )
}

/// Shared memory is used exactly between ranks of one node that both want it, where MPI has it.
fn the_form_is_in_use(world: &World, name: &str) -> Result<()> {
    let plan = ring(world)?;
    let has_windows = !std::env::var("MPI_SETUP").unwrap().ends_with("tcp");
    if std::env::var_os("MPIR_CVAR_ODD_EVEN_CLIQUES").is_some() {
        assert_eq!(world.node_size(), world.size() / 2, "two nodes");
    }
    let first_on_node = {
        let node = world.communicator().unwrap().split_shared(0);
        let mut first = world.rank();
        mpi::traits::Root::broadcast_into(&node.process_at_rank(0), &mut first);
        assert_eq!(
            (world.node_rank(), world.node_size()),
            (node.rank() as usize, node.size() as usize)
        );
        world.all_gather(&[first])?
    };
    let mut peers: Vec<usize> = plan
        .schedule()
        .sends()
        .iter()
        .map(|transfer| transfer.peer())
        .collect();
    peers.dedup();
    peers.retain(|&peer| {
        has_windows
            && shares(name, world.rank())
            && shares(name, peer)
            && first_on_node[peer] == first_on_node[world.rank()]
    });
    assert_eq!(plan.shared_messages(), peers.len());

    // A halo too large for the windows falls back on messages.
    let grid = Decomposition::new(&[world.size() << 26], world.size())?;
    let halo = Halo::new::<u8>(&Layout::cells("u", &grid, 1 << 26));
    assert_eq!(
        ExchangePlan::new(world, &grid, &[halo])?.shared_messages(),
        0
    );
    Ok(())
}

/// The user's messages with tag 0 are in flight, on both communicators that the user has.
fn our_traffic_is_private(world: &World, outer: &mpi::topology::SimpleCommunicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (before, after) = ((rank + size - 1) % size, (rank + 1) % size);
    let mut plan = ring(world)?;
    for comm in [outer, world.communicator().unwrap()] {
        let note = 1000 + rank;
        let mut received = 0_usize;
        mpi::request::scope(|scope| {
            // A receive from any rank with any tag would take a halo if it could.
            let receive = comm
                .any_process()
                .immediate_receive_into(scope, &mut received);
            let mut u = Array1::from(vec![0, rank + 1, 0]);
            plan.exchange(&mut u).unwrap();
            let send = comm
                .process_at_rank(after as i32)
                .immediate_send_with_tag(scope, &note, 0);
            plan.exchange(&mut u).unwrap();
            assert_eq!(u.to_vec(), [before + 1, rank + 1, after + 1]);
            receive.wait();
            send.wait();
        });
        assert_eq!(received, 1000 + before);
    }
    Ok(())
}
