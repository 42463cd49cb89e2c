// A push or a pop of a bucket queue is one launch, and needs nothing from the host.
//
// A push is a counting pass and a scatter, with no sort. Each warp takes its own stretch of the batch, so a bucket
// keeps the order of arrival, and one that holds a single priority needs no sort when it is popped either.

#include "buckets.cuh"

constexpr u32 OUTSIDE = BUCKETS;  // the place in the ring of an entry that has none

// What one lane has read of the batch.
struct Entry {
    Record record;
    u64 bucket;
    u32 place;
    bool is_taken;
};

// What a block needs in order to put entries into pages.
struct Pages {
    u32 old_pages[BUCKETS];  // how many each bucket had
    u16 last[BUCKETS];       // the last of those
    u16 first_new[BUCKETS];  // where its new ones start among the free
    u16 free[MOST_PAGES];

    // `count` is that of this thread's bucket.
    DEVICE void read(const Window& window, const Owners& owners, u32 count) {
        old_pages[threadIdx.x] = window.pages_for(count);
        u32 free_count = 0;
        for (u32 turn = 0; turn < Owners::EACH; ++turn) free_count += owners.words[turn] == 0;
        u32 next = block_sum_before(free_count);
        for (u32 turn = 0; turn < Owners::EACH; ++turn) {
            const u32 owner = owners.words[turn];
            if (owner == 0) free[next++] = Owners::page(turn);
            if (owners.is_used(turn) && index_in_bucket(owner) + 1 == old_pages[place_in_ring(owner)]) {
                last[place_in_ring(owner)] = Owners::page(turn);
            }
        }
    }

    DEVICE u32 page(u32 place, u32 index) const {
        return index < old_pages[place] ? last[place] : free[first_new[place] + index - old_pages[place]];
    }
};

// The sum of the values of all the block's threads.
DEVICE u64 block_total(u64 value) {
    __shared__ u64 totals[WARPS];
    value = warp_sum(value);
    __syncthreads();
    if (lane_id() == 0) totals[warp_id()] = value;
    __syncthreads();
    return warp_sum(lane_id() < WARPS ? totals[lane_id()] : 0);
}

// How far from the base the first bucket lies that holds something, or OUTSIDE. `count` is that of this thread's
// bucket.
DEVICE u32 nearest_bucket(u64 base, u32 count) {
    __shared__ u32 nearest;
    if (threadIdx.x == 0) nearest = OUTSIDE;
    __syncthreads();
    if (count) atomicMin(&nearest, u32((threadIdx.x - base) % BUCKETS));
    __syncthreads();
    return nearest;
}

// The window starts at the cursor. Before there is one, it starts at the least bucket of the batch that first fills it.
DEVICE u64 choose_base(Queue& queue, const Divisor& divisor, const Batch& batch, const bool* where, Member cursor) {
    const Header& header = *queue.grid.header;
    const u64 least = header.pops ? cursor.bucket : 0;
    if (queue.size > queue.pool + queue.front) return greater(header.base, least);
    if (header.pops) return least;
    u64 flipped = 0;
    for (i64 index = grid_thread(); index < batch.size; index += grid_threads()) {
        if (!where || where[index]) flipped = greater(flipped, ~batch.entry(index, 0).code);
    }
    flipped = warp_max(flipped);
    if (lane_id() == 0 && flipped) atomicMax(queue.grid.tally(), flipped);
    return bucket_of(Code(~queue.grid.count()) & GREATEST_CODE, divisor);
}

// The first `teams` blocks share the batch, and `block_counts` has a row of BUCKETS for each.
KERNEL push(FrontAndPool memory, Window window, Divisor divisor, Scratch scratch, Batch batch, const bool* where,
            u32 teams, u32* block_counts) {
    LARGE_SHARED(shared);
    __shared__ Pages pages;
    u32* const warp_counts = reinterpret_cast<u32*>(shared);  // a row of BUCKETS for each warp
    u32* const own_counts = warp_counts + warp_id() * BUCKETS;
    Header* const header = memory.header;
    Queue queue(memory, scratch);
    const Owners owners(window);
    const i64 arrivals = header->arrivals;
    const u32 old_count = window.counts[threadIdx.x];
    const bool has_cursor = header->pops;
    const Member cursor = {header->cursor, bucket_of(header->cursor, divisor)};
    if (header->is_stopped) return;
    const u64 base = choose_base(queue, divisor, batch, where, cursor);
    for (u32 warp = 0; warp < WARPS; ++warp) warp_counts[warp * BUCKETS + threadIdx.x] = 0;
    pages.read(window, owners, old_count);

    const i64 stretch = ((batch.size - 1) / (i64(teams) * THREADS) + 1) * WARP;
    const i64 begin = (blockIdx.x * WARPS + warp_id()) * stretch, end = lesser(begin + stretch, batch.size);
    const auto read_entry = [&](i64 first) {
        const i64 index = lesser(first + lane_id(), end - 1);
        const Record record = batch.entry(index, arrivals);
        const bool is_taken = index == first + lane_id() && (!where || where[index]);
        const u64 bucket = bucket_of(record.code, divisor);
        const bool is_inside = is_taken && bucket >= base && bucket - base < BUCKETS && !is_shared(bucket);
        return Entry{record, bucket, is_inside ? u32(bucket % BUCKETS) : OUTSIDE, is_taken};
    };

    u64 greatest = 0;
    for (i64 first = begin; first < end; first += WARP) {
        const auto [record, bucket, place, is_taken] = read_entry(first);
        if (is_taken) {
            report(header, batch.fault_of(first + lane_id(), record));
            const bool is_late =
                has_cursor && record.code < cursor.code && !cursor.shares_bucket({record.code, bucket});
            if (is_late || (FLOAT_KEYS && record.code == GREATEST_CODE))
                report(header, fault_word(CURSOR_FAULT, first + lane_id()));
            greatest = greater(greatest, record.code);
        }
        if (place != OUTSIDE) atomicAdd(own_counts + place, 1);
        queue.stage(record, is_taken && place == OUTSIDE);
    }
    raise_ceiling(header, greatest);
    __syncthreads();
    u32 in_block = 0;
    for (u32 warp = 0; warp < WARPS; ++warp) in_block += warp_counts[warp * BUCKETS + threadIdx.x];
    if (blockIdx.x < teams) block_counts[blockIdx.x * BUCKETS + threadIdx.x] = in_block;
    const u64 staged = queue.grid.count();

    u32 added = 0, position = old_count;
#pragma unroll 8
    for (u32 block = 0; block < teams; ++block) {
        const u32 count = block_counts[block * BUCKETS + threadIdx.x];
        added += count;
        position += block < blockIdx.x ? count : 0;
    }
    if (!queue.admit(batch, block_total(added) + (staged >> 32) + u32(staged), arrivals, memory.bell)) return;
    if (blockIdx.x == 0 && memory.bell.all_clear && !batch.records) {
        const u32 lowest = (base + nearest_bucket(base, old_count + added)) % BUCKETS;
        const bool is_all_in_window = !(queue.pool | queue.front | staged);
        if (threadIdx.x == lowest) memory.bell.ring(memory.bell.all_clear + (is_all_in_window ? old_count + added : 0));
    }
    if (blockIdx.x < teams) {
        for (u32 warp = 0; warp < WARPS; ++warp) {  // counts become positions
            u32& count = warp_counts[warp * BUCKETS + threadIdx.x];
            position += count;
            count = position - count;
        }
        const u32 old_pages = pages.old_pages[threadIdx.x], all_pages = window.pages_for(old_count + added);
        pages.first_new[threadIdx.x] = block_sum_before(all_pages - old_pages);
        __syncthreads();
        for (i64 first = begin; first < end; first += WARP) {
            const auto [record, bucket, place, is_taken] = read_entry(first);
            const u32 peers = __match_any_sync(ALL_LANES, place);
            const u32 own = place == OUTSIDE ? 0 : own_counts[place] + __popc(peers & ((1u << lane_id()) - 1));
            __syncwarp();
            if (place != OUTSIDE) {
                window.at(pages.page(place, own / u32(window.page_size)), own) = record;
                if (peers >> lane_id() == 1) own_counts[place] = own + 1;
            }
            __syncwarp();
        }
        if (blockIdx.x == 0 && added) {
            window.counts[threadIdx.x] = old_count + added;
            for (u32 index = old_pages; index < all_pages; ++index) {
                window.owners[pages.page(threadIdx.x, index)] = owner_of(threadIdx.x, index);
            }
        }
    }
    queue.absorb(staged);
    if (queue.grid.is_leader()) {
        queue.commit();
        header->base = base;
    }
}

// Moves a bucket's records into the priority queue, sorted if the scratch can hold them. It ends with a barrier.
template <class Load>
DEVICE void drain(Queue& queue, Load load, i64 count) {
    Grid& grid = queue.grid;
    if (count > queue.scratch.size) {
        queue.give_up_front();
        grid.sync();
        for (i64 index = grid.thread(); index < count; index += grid_threads()) {
            queue.records[queue.pool + index] = load(index);
        }
        queue.pool += count;
        return grid.sync();
    }
    const Record* run = sort_records(grid, load, count, queue.scratch.records, queue.scratch.spare(), true);
    if (!queue.front || run[count - 1].beats(*queue.head())) {
        queue.front += count;
        for (i64 index = grid.thread(); index < count; index += grid_threads()) queue.head()[index] = run[index];
        return grid.sync();
    }
    const i64 near = queue.pool ? count_beating(run, count, queue.records[queue.room - 1]) : count;
    for (i64 index = near + grid.thread(); index < count; index += grid_threads()) {
        queue.records[queue.pool + index - near] = run[index];
    }
    queue.pool += count - near;
    if (near) queue.merge(run, near);
    grid.sync();
}

KERNEL pop(FrontAndPool memory, Window window, Divisor divisor, Scratch scratch, i64 k, i64 target, Answer answer,
           bool is_peek) {
    __shared__ u32 nearest_count;
    __shared__ u16 pages[FULL_PAGES];
    Header* const header = memory.header;
    Queue queue(memory, scratch);
    const Owners owners(window);
    const u64 base = header->base;
    const u32 own_count = window.counts[threadIdx.x];
    if (header->is_stopped) return pad_all(answer);
    const u32 nearest = nearest_bucket(base, own_count), place = (base + nearest) % BUCKETS;
    if (threadIdx.x == place) nearest_count = own_count;
    for (u32 turn = 0; turn < Owners::EACH; ++turn) {
        const u32 owner = owners.words[turn];
        if (owners.is_used(turn) && place_in_ring(owner) == place) pages[index_in_bucket(owner)] = Owners::page(turn);
    }
    __syncthreads();

    const auto member = [&](u64 code) { return Member{code, bucket_of(code, divisor)}; };
    queue.longest_front = 3 * target;
    queue.refill(1, target);
    const u64 queued_bucket = queue.front ? bucket_of(queue.head()->code, divisor) : 0;
    if (nearest != OUTSIDE && (!queue.front || base + nearest <= queued_bucket)) {
        if (is_peek && !answer.size && (!queue.front || base + nearest < queued_bucket)) {
            queue.grid.sync();
            if (queue.grid.is_leader()) queue.commit(), header->found = nearest_count;
            return;
        }
        drain(
            queue, [&](i64 index) { return window.at(pages[u32(index) / u32(window.page_size)], index); },
            nearest_count);
        if (blockIdx.x == 0) {
            if (threadIdx.x == place) window.counts[place] = 0;
            for (u32 index = threadIdx.x; index < window.pages_for(nearest_count); index += THREADS) {
                window.owners[pages[index]] = 0;
            }
        }
        queue.refill(1, target);
    }
    const Member first = member(queue.front ? queue.head()->code : 0);
    const auto is_due = [&](u64 code) { return first.shares_bucket(member(code)); };
    if (queue.front < k && queue.pool && is_due(queue.records[queue.room - 1].code)) queue.refill(k, target);
    if (queue.take(k, is_due, answer, is_peek) > 0 && !is_peek) {
        header->last_cursor = header->cursor;
        header->cursor = first.code;
        ++header->pops;
    }
}

// The buckets come after the priority queue, each in its own order.
KERNEL export_records(FrontAndPool memory, Window window, i64 popped, Record* records) {
    __shared__ u32 starts[BUCKETS];
    export_queue(memory, popped, records);
    records += memory.header->pool + memory.header->front + popped;
    starts[threadIdx.x] = block_sum_before(window.counts[threadIdx.x]);
    __syncthreads();
    for (i64 page = blockIdx.x; page < window.page_count; page += gridDim.x) {
        const u32 owner = window.owners[page];
        if (!owner) continue;
        const i64 first = index_in_bucket(owner) * window.page_size;
        const i64 count = lesser(window.counts[place_in_ring(owner)] - first, window.page_size);
        for (i64 index = threadIdx.x; index < count; index += THREADS) {
            records[starts[place_in_ring(owner)] + first + index] = window.at(page, index);
        }
    }
}
