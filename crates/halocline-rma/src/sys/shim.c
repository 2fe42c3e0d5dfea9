/* Handles and constants that mpi.h defines with casts, which bindgen drops. */
#include <mpi.h>

MPI_Op halocline_rma_replace(void) { return MPI_REPLACE; }
MPI_Op halocline_rma_no_op(void) { return MPI_NO_OP; }
MPI_Datatype halocline_rma_byte(void) { return MPI_BYTE; }

int halocline_rma_is_unified(MPI_Win win) {
    int *model, found = 0;
    return MPI_Win_get_attr(win, MPI_WIN_MODEL, &model, &found) == MPI_SUCCESS && found &&
           *model == MPI_WIN_UNIFIED;
}
