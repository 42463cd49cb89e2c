// Turns records into priorities and items.

#include "batch.cuh"

KERNEL unpack(const Record* records, Answer answer) {
    for (i64 index = grid_thread(); index < answer.size; index += grid_threads()) {
        answer.set(index, records[index].code, records[index].item);
    }
}
