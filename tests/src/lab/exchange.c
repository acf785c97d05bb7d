/* Each rank trades 128 KiB with each other one, and checks what it got. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { BYTES = 128 << 10 };
static char out[BYTES], in[BYTES];

int main(void) {
    int rank, size, wrong = 0, all_wrong = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    memset(out, rank, BYTES);
    for (int step = 1; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        MPI_Sendrecv(out, BYTES, MPI_CHAR, to, 0, in, BYTES, MPI_CHAR, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        wrong += in[0] != from || in[BYTES - 1] != from;
    }
    MPI_Reduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0 && all_wrong == 0)
        puts("all ranks agree");
    return MPI_Finalize();
}
