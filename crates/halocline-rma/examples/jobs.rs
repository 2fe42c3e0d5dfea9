//! Hands out jobs of uneven length with a shared counter, and reports in rank order.
//!
//! Job `j` counts the primes among the `j`th 2000 numbers, so later jobs take longer.
//!
//! ```text
//! mpirun -n 4 jobs [JOBS]
//! ```

use std::error::Error;

use halocline_rma::{Counter, Mutex, Scope, Sequential, Window};

const NUMBERS_A_JOB: u64 = 2000;
const LONGEST_LINE: usize = 128;

fn main() -> Result<(), Box<dyn Error>> {
    let usage = "usage: jobs [JOBS], where JOBS is a whole number (default 50)";
    let jobs: u32 = match std::env::args().nth(1).as_deref() {
        None => 50,
        Some("-h" | "--help") => {
            println!("{usage}");
            return Ok(());
        }
        Some(text) => text
            .parse()
            .map_err(|_| format!("cannot read `{text}`; {usage}"))?,
    };
    let universe = mpi::initialize().ok_or("MPI was already started")?;
    Ok(halocline_rma::scope(&universe.world(), |scope| {
        let (tickets, total) = (Counter::<u32>::new(scope)?, Mutex::new(scope, 0)?);
        let (mut done, mut primes) = (0, 0);
        for job in tickets.below(jobs) {
            primes += count_primes(job?.into());
            done += 1;
        }
        *total.lock()? += primes;

        let line = format!(
            "rank {} did {done} jobs and found {primes} primes\n",
            scope.rank()
        );
        if let Some(report) = collect_in_rank_order(scope, &line)? {
            println!("{report}jobs={jobs} primes={}", *total.lock()?);
        }
        Ok(())
    })?)
}

fn count_primes(job: u64) -> usize {
    let is_prime = |&n: &u64| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
    (job * NUMBERS_A_JOB..(job + 1) * NUMBERS_A_JOB)
        .filter(is_prime)
        .count()
}

/// Gives rank 0 the lines of all ranks. One rank prints them, because a launcher may reorder the
/// output of several.
fn collect_in_rank_order(scope: &Scope, line: &str) -> Result<Option<String>, Box<dyn Error>> {
    let room = if scope.rank() == 0 {
        LONGEST_LINE * scope.size() as usize
    } else {
        0
    };
    let (page, used) = (
        Window::<u8>::allocate(scope, room)?,
        Counter::<usize>::new(scope)?,
    );
    let in_order = Sequential::new(scope)?;
    in_order.run(|| {
        page.lock(0)?
            .put(0, used.draw_by(line.len())?, line.as_bytes())
    })??;

    // Rank 0's second turn comes after everybody's first.
    let _turn = in_order.enter()?;
    if scope.rank() > 0 {
        return Ok(None);
    }
    let mut text = vec![0; used.peek()?];
    page.lock(0)?.get(0, 0, &mut text)?;
    Ok(Some(String::from_utf8(text)?))
}
