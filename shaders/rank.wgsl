// Keeps each row's largest values, with the points that they came from, as a heap whose root is the
// least of them. Of equal values the earlier point ranks higher.
//
// Each thread finds the best of its columns, and those play a tournament. For as long as the winner
// beats the heap's root, it is admitted, and the next best of its thread's columns plays in its place.
// So the time depends on how many values are kept, and not on the order in which they come.

struct Entry {
    value: f32,
    point: u32,
}

// The threads' entries are the leaves, from THREADS on. Node n has the better of nodes 2n and 2n + 1.
var<workgroup> tournament: array<Entry, 2 * THREADS>;

fn score(value: f32) -> f32 {
    return select(value, abs(value), job.by_size != 0);
}

fn beats(a: Entry, b: Entry) -> bool {
    return score(a.value) > score(b.value) || (score(a.value) == score(b.value) && a.point < b.point);
}

// The best of a thread's columns. After the first round, it is the best of those that the `last` beats.
fn best_of(thread: u32, is_first: bool, last: Entry) -> Entry {
    var best = Entry(select(LOWEST, 0, job.by_size != 0), 0);
    for (var vector = thread; vector < job.stride; vector += THREADS) {
        let values = cosines(vector) * felt(vector);
        let real = counts(vector);
        let first = job.first_column + 4 * vector;
        best = better(best, Entry(values.x, first), real.x, is_first, last);
        best = better(best, Entry(values.y, first + 1), real.y, is_first, last);
        best = better(best, Entry(values.z, first + 2), real.z, is_first, last);
        best = better(best, Entry(values.w, first + 3), real.w, is_first, last);
    }
    return best;
}

fn better(best: Entry, entry: Entry, is_real: bool, is_first: bool, last: Entry) -> Entry {
    let wins = is_real & (score(entry.value) > score(best.value)) & (is_first | beats(last, entry));
    return Entry(select(best.value, entry.value, wins), select(best.point, entry.point, wins));
}

fn play(node: u32) {
    tournament[node] = tournament[2 * node + u32(beats(tournament[2 * node + 1], tournament[2 * node]))];
}

fn held(slot: u32) -> Entry {
    return Entry(recall(slot), kept[(job.count + slot) * job.kept_stride + row]);
}

fn put(slot: u32, entry: Entry) {
    keep(slot, entry.value);
    kept[(job.count + slot) * job.kept_stride + row] = entry.point;
}

// Puts an entry in the root's place, and lets it sink to its own.
fn admit(entry: Entry) {
    var slot = 0u;
    for (var left = 1u; left < job.count; left = 2 * slot + 1) {
        let right = min(left + 1, job.count - 1);
        let child = select(left, right, beats(held(left), held(right)));
        if !beats(entry, held(child)) {
            break;
        }
        put(slot, held(child));
        slot = child;
    }
    put(slot, entry);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    row = group.x;
    tournament[THREADS + thread] = best_of(thread, true, Entry());
    for (var half = THREADS / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread < half {
            play(half + thread);
        }
    }
    if thread != 0 {
        return;
    }
    for (var round = 0u; round < job.count && beats(tournament[1], held(0)); round++) {
        let winner = tournament[1];
        admit(winner);
        let owner = (winner.point - job.first_column) / 4 % THREADS;
        tournament[THREADS + owner] = best_of(owner, false, winner);
        for (var node = (THREADS + owner) / 2; node > 0; node /= 2) {
            play(node);
        }
    }
}
