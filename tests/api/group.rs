//! Groups of one and, with the `mpi` feature, of several ranks on different routes.

use anygpu::{DType, Device, Group, Parameters, ReduceOp, Tensor, value_and_grad};

use crate::assert_refused;

fn numbers(x: &Tensor) -> Vec<f64> {
    x.to(&Device::cpu()).unwrap().cast(DType::F64).to_vec().unwrap()
}

/// Small whole numbers, whose sums every dtype holds exactly.
fn value(dtype: DType, rank: usize, at: usize) -> f64 {
    ((at * (rank + 2) + rank) % if dtype == DType::Bool { 2 } else { 11 }) as f64
}

fn collectives(group: &Group, device: &Device) {
    use DType::*;
    let (ranks, last) = (0..group.size(), group.size() - 1);
    for dtype in [F32, F16, BF16, F64, I32, U32, I64, U8, Bool] {
        for [rows, columns] in [[1, 1], [0, 3], [7, 5]] {
            let len = rows * columns;
            let of = |rank| Vec::from_iter((0..len).map(|at| value(dtype, rank, at)));
            let own = Tensor::from_vec(of(group.rank()), &[rows, columns], &Device::cpu()).unwrap();
            let own = own.cast(dtype).t().to(device).unwrap().t();
            let check = |result: Tensor, expected: Vec<f64>| {
                assert_eq!((result.dtype(), result.device()), (dtype, device));
                assert_eq!(numbers(&result), expected, "{dtype} {rows} x {columns} on {group}");
            };
            let sum = if dtype == Bool { f64::max } else { |a, b| a + b };
            for (op, combine) in
                [(ReduceOp::Sum, sum), (ReduceOp::Min, f64::min), (ReduceOp::Max, f64::max)]
            {
                let expected = (0..len).map(|at| {
                    ranks.clone().map(|rank| value(dtype, rank, at)).reduce(combine).unwrap()
                });
                check(group.all_reduce(&own, op).unwrap(), expected.collect());
            }
            check(group.broadcast(&own, last).unwrap(), of(last));
            let gathered = group.all_gather(&own).unwrap();
            assert_eq!(gathered.shape(), [group.size(), rows, columns]);
            check(gathered, ranks.clone().flat_map(of).collect());
        }
    }

    let own =
        |dtype, len| Tensor::full(&[len], 2 * group.rank() as i32, device).unwrap().cast(dtype);
    // The last fills more than one message.
    let gradients = [own(F32, 3), own(BF16, 5), own(I32, 2), own(F32, 1), own(F32, 5_000_000)];
    for (name, mean) in group.average(&gradients).unwrap().named_tensors() {
        let expected = if mean.dtype() == I32 { 2 * group.rank() } else { last };
        let ends = [mean.min_all(), mean.max_all()].map(|end| numbers(&end.unwrap())[0]);
        assert_eq!(ends, [expected as f64; 2], "{name}");
    }

    // The second is used on rank 0 alone, and the third nowhere.
    let (_, gradients) = value_and_grad(&[0; 3].map(|_| own(F32, 1)), |[a, b, _]| {
        Ok(if group.rank() == 0 { a + b * group.size() as f64 } else { a.clone() })
    })
    .unwrap();
    let means = group.average(&gradients).unwrap();
    assert_eq!(means.each_ref().map(Tensor::is_absent), [false, false, true]);
    assert_eq!(means.map(|mean| numbers(&mean)[0]), [1.0, 1.0, 0.0]);

    assert_refused(group.all_reduce(&own(I32, 1), ReduceOp::Mean), &["all_reduce on i32", "cast"]);
    assert_refused(group.broadcast(&own(I32, 1), 9), &["no rank 9", &format!("0 to {last}")]);
    assert_refused(value_and_grad(&own(F32, 1), |x| group.average(x)?.sum_all()), &["no gradient"]);
    group.barrier().unwrap();
}

#[test]
fn a_process_alone_is_a_group_of_one() {
    let group = Group::join().unwrap();
    assert_eq!([group.rank(), group.size(), group.local_rank()], [0, 1, 0]);
    assert_eq!(group.device(), Device::auto());
    collectives(&group, &Device::cpu());
}

#[cfg(feature = "mpi")]
mod ranks {
    use anygpu::Selector;

    use super::*;

    /// Starts the current test again under Open MPI, where this call runs `body`.
    fn on(ranks: usize, body: impl FnOnce(Group)) {
        if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
            let group = Group::join().unwrap();
            assert_eq!((group.size(), group.local_rank()), (ranks, group.rank()));
            return body(group);
        }
        let output = std::process::Command::new("mpirun")
            .args([
                "--allow-run-as-root",
                "--oversubscribe",
                "--timeout",
                "600",
                "-n",
                &ranks.to_string(),
            ])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.matches("1 passed").count() == ranks, "{text}");
    }

    #[test]
    fn three_routes_work_together() {
        on(3, |group| {
            let selector = [Selector::Cpu, Selector::Wgpu, Selector::OpenCl][group.rank()].clone();
            collectives(&group, &group.require(selector).unwrap());
        });
    }

    #[test]
    fn all_hear_of_a_disagreement() {
        on(3, |group| {
            let is_odd = group.rank() == 2;
            let ones = |len, dtype| Tensor::ones(&[len], dtype, &Device::cpu()).unwrap();
            let (x, other_len) =
                (ones(2, DType::F32), ones(if is_odd { 30 } else { 2 }, DType::F32));
            assert_refused(
                group.all_gather(&other_len),
                &["rank 0 has f32 [2]", "rank 2 has f32 [30]"],
            );
            let pair = (x.clone(), ones(2, if is_odd { DType::F16 } else { DType::F32 }));
            assert_refused(group.average(&pair), &["`1` as f32 [2]", "`1` as f16 [2]"]);
            assert_refused(
                group.average(&vec![x.clone(); 1 + usize::from(is_odd)]),
                &["no more tensors"],
            );
            assert_refused(group.broadcast(&x, group.rank()), &["from rank 0", "from rank 1"]);
            let either = if is_odd { group.barrier() } else { group.average(&x).map(drop) };
            assert_refused(either, &["rank 0 calls average", "rank 2 calls barrier"]);
            assert_refused(group.broadcast(&x, if is_odd { 5 } else { 0 }), &["no rank 5"]);
            assert_eq!(numbers(&group.all_reduce(&x, ReduceOp::Sum).unwrap()), [3.0; 2]);
        });
    }

    #[test]
    fn nobody_waits_for_a_rank_that_has_left() {
        on(2, |group| {
            assert_refused(Group::join(), &["only once"]);
            for _ in 0..2 * (1 - group.rank()) {
                assert_refused(group.barrier(), &["rank 1 has left"]);
            }
        });
    }

    #[test]
    fn messages_past_two_gibibytes() {
        const LEN: usize = (1 << 28) + 3;
        const MARKED: [usize; 3] = [0, 1 << 27, LEN - 1];
        on(2, |group| {
            let mut values = vec![0i64; LEN];
            MARKED.into_iter().for_each(|at| values[at] = (at + group.rank()) as i64);
            let own = Tensor::from_vec(values, &[LEN], &Device::cpu()).unwrap();
            let marks = |x: Tensor| {
                MARKED.map(|at| x.at(&[at as isize]).unwrap().item::<i64>().unwrap() as usize)
            };
            assert_eq!(marks(group.broadcast(&own, 1).unwrap()), MARKED.map(|at| at + 1));
            assert_eq!(
                marks(group.all_reduce(&own, ReduceOp::Sum).unwrap()),
                MARKED.map(|at| 2 * at + 1)
            );
            let half = own.slice(0, LEN / 2 - 1..).unwrap();
            let gathered = group.all_gather(&half).unwrap();
            assert_eq!(gathered.at(&[1, -1]).unwrap().item::<i64>().unwrap(), LEN as i64);
        });
    }
}
