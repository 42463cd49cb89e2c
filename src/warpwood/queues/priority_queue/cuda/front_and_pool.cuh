// The steps of a priority queue, as layout.py describes it. All threads of the launch take each step together, and each
// keeps the same sizes in its registers.

#include "queues/cuda/batch.cuh"
#include "queues/cuda/record_sort.cuh"

constexpr u32 HELD = 4;           // records of the front that a thread moves between two barriers
constexpr u32 SCANNED = 8;        // records of the pool that a thread has in flight
constexpr u32 FEWEST_DRAWN = 16;  // samples that lie below a threshold; with fewer, refills would vary too much in size

struct FrontAndPool {
    Header* header;
    Record* records;
    i64 room;
    Bell bell;
};

// Two buffers of `size` records, and then as many places in the queue.
struct Scratch {
    Record* records;
    i64 size;

    DEVICE Record* spare() const { return records + size; }
    DEVICE u32* places() const { return reinterpret_cast<u32*>(records + 2 * size); }
};

// How many records of a sorted run beat this one. Three probes are in flight at a time.
DEVICE i64 count_beating(const Record* run, i64 size, const Record& record) {
    i64 count = 0;
    for (i64 step = 1ll << (bit_length(u64(size) | 1) - 1 & ~1); step > 0; step /= 4) {
        u32 passed = 0;
#pragma unroll
        for (u32 probe = 1; probe < 4; ++probe) {
            const i64 index = count + probe * step - 1;
            passed += (index < size ? run[index] : last_record()).beats(record);
        }
        count += passed * step;
    }
    return count;
}

struct Queue {
    Grid grid;
    Record* records;
    Scratch scratch;
    i64 room, size, pool, front, longest_front;  // a bucket queue has `size - pool - front` entries elsewhere
    Record last;                                 // of the front, as the launch starts

    DEVICE Queue(const FrontAndPool& memory, Scratch own_scratch)
        : grid(memory.header), records(memory.records), scratch(own_scratch), room(memory.room) {
        const Header& header = *memory.header;
        size = header.size, pool = header.pool, front = header.front, longest_front = header.longest_front;
        last = room ? records[room - 1] : last_record();
    }

    DEVICE Record* head() const { return records + room - front; }

    // For one thread, after a barrier.
    DEVICE void commit() const {
        Header& header = *grid.header;
        header.size = size, header.pool = pool, header.front = front, header.longest_front = longest_front;
        header.levels = 0, header.turn = grid.turn;
    }

    // Puts a warp's new records into the gap: beside the front those that belong there, and the others beside the pool.
    // The tally counts the former in its high half. Nothing is written past the gap, so an overflow does no harm.
    DEVICE void stage(const Record& record, bool is_taken) const {
        const bool is_near = is_taken && front && record.beats(last);
        const u32 near_lanes = lanes_where(is_near), far_lanes = lanes_where(is_taken && !is_near);
        if (!(near_lanes | far_lanes)) return;
        u64 before = 0;
        if (lane_id() == 0) before = atomicAdd(grid.tally(), u64(__popc(near_lanes)) << 32 | __popc(far_lanes));
        before = from_lane(before, 0);
        const u32 earlier = (is_near ? near_lanes : far_lanes) & ((1u << lane_id()) - 1);
        const i64 place = i64(u32(is_near ? before >> 32 : before)) + __popc(earlier);
        if (is_taken && place < room - pool - front)
            records[is_near ? room - front - 1 - place : pool + place] = record;
    }

    // Takes in what was staged, given the tally.
    DEVICE void absorb(u64 staged) {
        const i64 near = staged >> 32;
        pool += u32(staged);
        if (!near) return;
        if (near > scratch.size || front + near > longest_front) {
            front += near;
            return give_up_front();
        }
        const Record* const unsorted = head() - near;
        const auto load = [=](i64 index) { return unsorted[index]; };
        merge(sort_records(grid, load, near, scratch.records, scratch.spare(), false), near);
    }

    // Makes the front part of the pool. Like `merge`, it leaves the last barrier to the caller.
    DEVICE void give_up_front() {
        const i64 moved = lesser(front, room - pool - front);
        for (i64 index = grid.thread(); index < moved; index += grid_threads()) {
            records[pool + index] = records[room - 1 - index];
        }
        pool += front;
        front = 0;
    }

    // Merges a sorted run into the front, in place. Records only move toward the gap, so each part of the front is read
    // before a barrier and written after it. The run's threads count from the other end, to search at the same time.
    DEVICE void merge(const Record* run, i64 count) {
        Record* const old = head();
        const i64 first_new = grid_threads() - 1 - grid.thread();
        for (i64 index = first_new; index < count; index += grid_threads()) {
            scratch.places()[index] = index + count_beating(old, front, run[index]);
        }
        i64 first = 0;
        do {
            Record held[HELD];
            u32 before[HELD] = {};  // new records
#pragma unroll
            for (u32 turn = 0; turn < HELD; ++turn) {
                const i64 index = first + turn * grid_threads() + grid.thread();
                if (index >= front) break;
                held[turn] = old[index];
                before[turn] = run[count - 1].beats(held[turn]) ? count : count_beating(run, count, held[turn]);
            }
            grid.sync();
#pragma unroll
            for (u32 turn = 0; turn < HELD; ++turn) {
                const i64 index = first + turn * grid_threads() + grid.thread();
                if (index < front && before[turn] < count) old[index - count + before[turn]] = held[turn];
            }
            first += HELD * grid_threads();
        } while (first < front);
        front += count;
        for (i64 index = first_new; index < count; index += grid_threads())
            head()[scratch.places()[index]] = run[index];
    }

    // Gives the front at least `k` records, or all. It aims at `target`, which is at least 2k, and the scratch has room
    // for twice that, or for the whole queue. A sample that misses by more is drawn again.
    DEVICE void refill(i64 k, i64 target) {
        for (u64 seed = size; front < k && pool; seed = mix(seed + 1)) {
            if (front) {
                give_up_front();
                grid.sync();
            }
            const Record threshold = pool <= 2 * target ? last_record() : draw_threshold(target, seed);
            const i64 count = copy_up_to(threshold);
            if (count > scratch.size) continue;
            if (count < pool) close_holes(threshold, count);
            pool -= count;
            front = count;
            const Record* const unsorted = scratch.records;
            sort_into(grid, [=](i64 index) { return unsorted[index]; }, count, head(), scratch.spare());
        }
    }

    // Returns a record that about `target` of the pool precede. Every block draws the same: each thread keeps the least
    // of a few records, and each of those comes from its own stretch of the pool.
    DEVICE Record draw_threshold(i64 target, u64 seed) const {
        const i64 draws = FEWEST_DRAWN * pool / (THREADS * target) + 1, stretch = pool / (draws * THREADS);
        Record least = last_record();
#pragma unroll 4
        for (i64 draw = 0; draw < draws; ++draw) {
            const i64 which = draw * THREADS + threadIdx.x;
            const Record record = records[which * stretch + first_slot<u64>(mix(seed + mix(which)), stretch)];
            if (record.beats(least)) least = record;
        }
        return sort_tile(least, THREADS)[draws * THREADS * target / pool];
    }

    // Copies to the scratch those records of the pool that do not follow the threshold, with their places, as far as
    // they fit. Returns their number.
    DEVICE i64 copy_up_to(const Record& threshold) {
        const i64 warp = grid.thread() / WARP;
        for (i64 first = warp * WARP * SCANNED; first < pool; first += grid_threads() * SCANNED) {
            Record found[SCANNED];
            u32 lanes[SCANNED], total = 0;
#pragma unroll
            for (u32 turn = 0; turn < SCANNED; ++turn) {
                found[turn] = records[lesser(first + turn * WARP + lane_id(), pool - 1)];
            }
#pragma unroll
            for (u32 turn = 0; turn < SCANNED; ++turn) {
                lanes[turn] = lanes_where(first + turn * WARP + lane_id() < pool && !threshold.beats(found[turn]));
                total += __popc(lanes[turn]);
            }
            if (!total) continue;
            i64 next = from_lane(lane_id() == 0 ? atomicAdd(grid.tally(), u64(total)) : 0, 0);
#pragma unroll
            for (u32 turn = 0; turn < SCANNED; ++turn) {
                const i64 place = next + __popc(lanes[turn] & ((1u << lane_id()) - 1));
                if (lanes[turn] >> lane_id() & 1 && place < scratch.size) {
                    scratch.records[place] = found[turn];
                    scratch.places()[place] = first + turn * WARP + lane_id();
                }
                next += __popc(lanes[turn]);
            }
        }
        return grid.count();
    }

    // The last `count` places of the pool are given up. Their records that stay fill the places of those that leave.
    DEVICE void close_holes(const Record& threshold, i64 count) {
        const i64 kept = pool - count;
        for (i64 first = grid.thread() - lane_id(); first < count; first += grid_threads()) {
            const i64 index = first + lane_id();
            const Record record = index < count ? records[kept + index] : threshold;
            const bool stays = threshold.beats(record);
            const u32 place = warp_reserve(reinterpret_cast<u32*>(grid.tally()), stays);
            if (stays) scratch.spare()[place] = record;
        }
        grid.count();
        for (i64 first = grid.thread() - lane_id(); first < count; first += grid_threads()) {
            const i64 hole = first + lane_id() < count ? scratch.places()[first + lane_id()] : kept;
            const u32 place = warp_reserve(reinterpret_cast<u32*>(grid.tally()), hole < kept);
            if (hole < kept) records[hole] = scratch.spare()[place];
        }
        grid.count();
    }

    // Ends a pop: answers with up to `k` records from the head, for as long as `is_due` holds of their codes. The one
    // thread that finds where they end commits, and gets their number. The others get -1.
    template <class Test>
    DEVICE i64 take(i64 k, Test is_due, const Answer& answer, bool is_peek) {
        const i64 most = lesser(k, front);
        i64 count = -1;
        for (i64 index = grid.thread(); index < greater(answer.size, most + 1); index += grid_threads()) {
            const Record record = index < most ? head()[index] : last_record();
            const bool follows_taken = index == 0 || (index <= most && is_due(head()[index - 1].code));
            const bool is_taken = index < most && is_due(record.code);
            if (index < answer.size) is_taken ? answer.set(index, record.code, record.item) : answer.pad(index);
            if (follows_taken && !is_taken) count = index;
        }
        if (!grid.has_met) grid.sync();
        if (count < 0) return count;
        if (!is_peek) size -= count, front -= count;
        grid.header->found = count;
        commit();
        return count;
    }

    // Ends a push of `count` entries, for every thread. Returns false if it is refused.
    DEVICE bool admit(const Batch& batch, i64 count, i64 arrivals, Bell bell) {
        Header* const header = grid.header;
        const u64 fault = load_fresh(&header->fault);
        if (!fault && size + count <= room) {
            size += count;
            if (grid.is_leader() && !batch.records) header->arrivals = arrivals + batch.size;
            return true;
        }
        if (grid.is_leader()) {
            if (!fault) report(header, fault_word(FULL_FAULT, 0));
            stop(header, bell, fault ? batch.culprit(fault, arrivals) : 0);
            header->turn = grid.turn;
        }
        return false;
    }
};

DEVICE void raise_ceiling(Header* header, u64 greatest) {
    greatest = warp_max(greatest);
    if (lane_id() == 0 && greatest > header->ceiling) atomicMax(&header->ceiling, greatest);
}

DEVICE void pad_all(const Answer& answer) {
    for (i64 index = grid_thread(); index < answer.size; index += grid_threads()) answer.pad(index);
}

// Copies the pool, and then the front with so many popped records before it.
DEVICE void export_queue(const FrontAndPool& memory, i64 popped, Record* records) {
    const i64 pool = memory.header->pool, gap = memory.room - pool - memory.header->front - popped;
    for (i64 index = grid_thread(); index < memory.room - gap; index += grid_threads()) {
        records[index] = memory.records[index < pool ? index : index + gap];
    }
}
