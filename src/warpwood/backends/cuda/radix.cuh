// A stable radix sort of codes with their tags, by a team of blocks, from the lowest digit up.
//
// Each block keeps one stretch of the array. In a pass it counts its digits, learns from the team's counts where each
// goes, and moves its items a tile at a time, grouped by digit in shared memory so that the writes come in runs.
// A survey first finds the bits that need no pass: those that never vary, and low bytes that are in order already.

#include "order.cuh"
#include "team.cuh"

constexpr u32 DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;
constexpr u32 TILE = THREADS * PER_THREAD;
static_assert(THREADS >= DIGITS, "a thread looks after each digit");

struct Tagged {
    Code code;
    u32 tag;
};

struct Columns {
    Bits* codes;
    u32* tags;

    DEVICE Tagged load(u32 index) const { return {__ldcs(codes + index), __ldcs(tags + index)}; }
    DEVICE void store(u32 index, Tagged item) const { codes[index] = item.code, tags[index] = item.tag; }
};

// What a team shares, all zeros at first. Each block's counts follow it, and then for each pass the sums of each
// SQUAD blocks, which spare a block from reading the counts of all the others.
struct alignas(32) Ledger {
    u64 varying, disordered;
    u32 arrivals;

    static DEVICE u32 squads(Team team) { return (team.size + SQUAD - 1) / SQUAD; }
    static DEVICE Ledger* of(u32* words, Team team, i64 row) {
        return team.size == 1
                   ? nullptr
                   : reinterpret_cast<Ledger*>(words + row * (8 + DIGITS * (team.size + sizeof(Bits) * squads(team))));
    }
    DEVICE u32* counts(u32 table_row) { return reinterpret_cast<u32*>(this + 1) + table_row * DIGITS; }
};

struct Digit {
    u32 shift, mask;

    DEVICE u32 of(Code code) const { return u32(code >> shift) & mask; }
};

DEVICE u32 lanes_alike(u32 digit) {
#if __CUDA_ARCH__ >= 800
    u32 alike = ALL_LANES;
#pragma unroll
    for (u32 bit = 0; bit < DIGIT_BITS; ++bit) {
        const bool set = digit >> bit & 1;
        const u32 lanes = lanes_where(set);
        alike &= set ? lanes : ~lanes;
    }
    return alike;
#else
    return __match_any_sync(ALL_LANES, digit);
#endif
}

// The bits that a sort must go by.
template <class Load>
DEVICE u64 survey(Team team, Ledger* ledger, Stretch own, Load load) {
    __shared__ u64 found[2];
    if (threadIdx.x < 2) found[threadIdx.x] = 0;
    __syncthreads();
    Code varying = 0;
    u32 disordered = 0;  // bit b: the lowest b + 1 bytes are not in order
#pragma unroll 4
    for (u32 index = greater(own.begin, 1u) + threadIdx.x; index < own.end; index += THREADS) {
        const Code before = load(index - 1).code, code = load(index).code;
        varying |= before ^ code;
#pragma unroll
        for (u32 byte = 0; byte < sizeof(Bits); ++byte) {
            const Code low = GREATEST_CODE >> 8 * (sizeof(Bits) - 1 - byte);
            if ((before & low) > (code & low)) disordered |= 1 << byte;
        }
    }
    varying = warp_or(varying), disordered = warp_or(disordered);
    if (lane_id() == 0) atomicOr(found, u64(varying)), atomicOr(found + 1, u64(disordered));
    __syncthreads();
    if (team.size > 1) {
        if (threadIdx.x == 0) atomicOr(&ledger->varying, found[0]), atomicOr(&ledger->disordered, found[1]);
        team.sync(&ledger->arrivals);
        if (threadIdx.x == 0) found[0] = load_fresh(&ledger->varying), found[1] = load_fresh(&ledger->disordered);
        __syncthreads();
    }
    const u32 sorted_bytes = bit_length(~u32(found[1]) & ((1u << sizeof(Bits)) - 1));
    return sorted_bytes == sizeof(Bits) ? 0 : found[0] >> 8 * sorted_bytes << 8 * sorted_bytes;
}

struct Stage {
    Bits codes[TILE];
    u32 tags[TILE];
    alignas(16) u16 warp_counts[WARPS][DIGITS];
    u32 by_digit[DIGITS];
};

template <class Load>
DEVICE void count_digits(Stage& stage, Stretch own, Digit digit, Load load) {
    for (u32 first = own.begin + threadIdx.x; first < own.end; first += TILE) {
        Code codes[PER_THREAD];
#pragma unroll
        for (u32 item = 0; item < PER_THREAD; ++item) codes[item] = load(lesser(first + item * THREADS, own.end - 1));
#pragma unroll
        for (u32 item = 0; item < PER_THREAD; ++item) {
            if (first + item * THREADS < own.end) atomicAdd(stage.by_digit + digit.of(codes[item]), 1);
        }
    }
}

// Where the block's first item with this thread's digit goes, given how many it has.
DEVICE u32 first_place(Team team, Ledger* ledger, u32 pass, u32 count) {
    const u32 digit = threadIdx.x;
    u32 total = count, before = 0;
    if (team.size > 1) {
        const u32 squads = Ledger::squads(team), squad = team.rank / SQUAD;
        u32* sums = ledger->counts(team.size + pass * squads);
        if (digit < DIGITS) ledger->counts(team.rank)[digit] = count, atomicAdd(sums + squad * DIGITS + digit, count);
        team.sync(&ledger->arrivals);
        if (digit < DIGITS) {
            total = 0;
#pragma unroll 8
            for (u32 other = 0; other < squads; ++other) {
                const u32 sum = __ldcg(sums + other * DIGITS + digit);
                total += sum, before += other < squad ? sum : 0;
            }
#pragma unroll
            for (u32 mate = 0; mate < SQUAD; ++mate) {
                if (mate < team.rank % SQUAD) before += __ldcg(ledger->counts(squad * SQUAD + mate) + digit);
            }
        }
    }
    return block_sum_before(total) + before;
}

// A warp takes `rounds` runs of 32 consecutive items. Lanes past the end of the tile take the last digit, and so the
// last places.
struct Tile {
    u32 first, size, rounds;
    Tagged items[PER_THREAD] = {};

    DEVICE Tile(u32 first, u32 end) : first(first), size(lesser(end - first, TILE)), rounds((size - 1) / THREADS + 1) {}
    DEVICE u32 place(u32 round) const { return (warp_id() * rounds + round) * WARP + lane_id(); }
    DEVICE u32 digit_in(u32 round, Digit digit) const {
        return place(round) < size ? digit.of(items[round].code) : DIGITS - 1;
    }

    template <class Load>
    DEVICE void read(Load load) {
#pragma unroll
        for (u32 round = 0; round < PER_THREAD; ++round) {
            if (round < rounds) items[round] = load(first + lesser(place(round), size - 1));
        }
    }

    // Stages the items by digit, and leaves in `by_digit` how far each digit's items move from the stage. `next` is
    // where this thread's digit goes on.
    DEVICE void group(Stage& stage, Digit digit, u32& next) const {
        u16* counts = stage.warp_counts[warp_id()];
        reinterpret_cast<uint4*>(counts)[lane_id()] = {};
        u32 ranks[PER_THREAD] = {};
#pragma unroll
        for (u32 round = 0; round < PER_THREAD; ++round) {
            if (round >= rounds) break;
            const u32 mine = digit_in(round, digit), alike = lanes_alike(mine);
            __syncwarp();
            ranks[round] = counts[mine] + __popc(alike & ((1u << lane_id()) - 1));
            __syncwarp();
            if (alike >> lane_id() == 1) counts[mine] = ranks[round] + 1;
        }
        __syncthreads();
        u32 total = 0;
        for (u32 warp = 0; warp < WARPS && threadIdx.x < DIGITS; ++warp) total += stage.warp_counts[warp][threadIdx.x];
        u32 start = block_sum_before(total);
        if (threadIdx.x < DIGITS) {
            stage.by_digit[threadIdx.x] = next - start, next += total;
#pragma unroll
            for (u32 warp = 0; warp < WARPS; ++warp) {
                const u32 count = stage.warp_counts[warp][threadIdx.x];
                stage.warp_counts[warp][threadIdx.x] = start, start += count;
            }
        }
        __syncthreads();
#pragma unroll
        for (u32 round = 0; round < PER_THREAD; ++round) {
            if (round >= rounds) break;
            const u32 staged = counts[digit_in(round, digit)] + ranks[round];
            stage.codes[staged] = items[round].code, stage.tags[staged] = items[round].tag;
        }
        __syncthreads();
    }

    template <class Store>
    static DEVICE void write(const Stage& stage, u32 size, Digit digit, Store store) {
#pragma unroll
        for (u32 round = 0; round < PER_THREAD; ++round) {
            const u32 staged = round * THREADS + threadIdx.x;
            if (staged >= size) break;
            const Tagged item = {stage.codes[staged], stage.tags[staged]};
            store(stage.by_digit[digit.of(item.code)] + staged, item);
        }
    }
};

// The first pass reads from `source` and the last writes to `sink`. The pass before the last writes to `near`, and the
// one before that to `far`, which may therefore be the sink's own memory.
template <class Source, class Sink>
DEVICE void radix_sort(Team team, Ledger* ledger, u32 count, Source source, Sink sink, Columns near, Columns far) {
    __shared__ Stage stage;
    const Stretch own = team.stretch(count);
    const auto after_a_pass = [](u64 bits) { return bits & ~((bits & -bits) * (DIGITS - 1)); };
    u64 bits = survey(team, ledger, own, source);
    u32 passes = 1;
    for (u64 left = after_a_pass(bits); left; left = after_a_pass(left)) ++passes;

    for (u32 pass = 0; pass < passes; ++pass, bits = after_a_pass(bits)) {
        const Digit digit = bits ? Digit{bit_length(bits & -bits) - 1, DIGITS - 1} : Digit{0, 0};
        const Columns from = (passes - pass) % 2 ? near : far, to = (passes - pass) % 2 ? far : near;
        if (pass > 0) team.sync(ledger ? &ledger->arrivals : nullptr);
        if (threadIdx.x < DIGITS) stage.by_digit[threadIdx.x] = 0;
        __syncthreads();
        pass == 0 ? count_digits(stage, own, digit, [&](u32 index) { return source(index).code; })
                  : count_digits(stage, own, digit, [&](u32 index) { return __ldcg(from.codes + index); });
        __syncthreads();
        u32 next = first_place(team, ledger, pass, threadIdx.x < DIGITS ? stage.by_digit[threadIdx.x] : 0);
        for (u32 first = own.begin; first < own.end; first += TILE) {
            Tile tile(first, own.end);
            pass == 0 ? tile.read(source) : tile.read([&](u32 index) { return from.load(index); });
            tile.group(stage, digit, next);
            pass == passes - 1
                ? Tile::write(stage, tile.size, digit, sink)
                : Tile::write(stage, tile.size, digit, [&](u32 place, Tagged item) { to.store(place, item); });
        }
    }
}
