/* PETSc's DMDA on the work of src/bin/halo.rs: petsc_halo DIMS LOCAL_SIZE WIDTH star|box MODE.
 *
 * MODE `global` is DMGlobalToLocal, the usual ghost update, which also copies the owned cells.
 * MODE `local` is DMLocalToLocal from a ghosted vector to itself.
 * PETSc's first axis is the contiguous one, so the axis to split is its last. */
#include <math.h>
#include <petscdmda.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 21 };
static const double BATCH_TIME = 0.005;

typedef struct {
    DM dm;
    Vec global, local;
    int in_place;
} Work;

#define MUST(call) PetscCallAbort(PETSC_COMM_WORLD, call)

/* The seconds that one of `count` exchanges in a row takes on the slower rank. */
static double time_batch(const Work *w, int count) {
    MPI_Barrier(PETSC_COMM_WORLD);
    double start = MPI_Wtime(), slowest;
    for (int i = 0; i < count; i++) {
        if (w->in_place) {
            MUST(DMLocalToLocalBegin(w->dm, w->local, INSERT_VALUES, w->local));
            MUST(DMLocalToLocalEnd(w->dm, w->local, INSERT_VALUES, w->local));
        } else {
            MUST(DMGlobalToLocalBegin(w->dm, w->global, INSERT_VALUES, w->local));
            MUST(DMGlobalToLocalEnd(w->dm, w->global, INSERT_VALUES, w->local));
        }
    }
    double ours = MPI_Wtime() - start;
    MPI_Allreduce(&ours, &slowest, 1, MPI_DOUBLE, MPI_MAX, PETSC_COMM_WORLD);
    return slowest / count;
}

/* Fills both vectors' owned cells with their global index, or counts the cells that do not
 * hold it among those outside the block along at most `reach` axes. */
static long visit(const Work *w, int fill, int reach) {
    DMDALocalInfo d;
    PetscScalar *cells, *owned;
    long wrong = 0;
    MUST(DMDAGetLocalInfo(w->dm, &d));
    MUST(VecGetArray(w->local, &cells));
    MUST(VecGetArray(w->global, &owned));
    PetscScalar *cell = cells, *next_owned = owned;
    for (long k = d.gzs; k < d.gzs + d.gzm; k++)
        for (long j = d.gys; j < d.gys + d.gym; j++)
            for (long i = d.gxs; i < d.gxs + d.gxm; i++, cell++) {
                int outside = (i < d.xs || i >= d.xs + d.xm) + (j < d.ys || j >= d.ys + d.ym) +
                              (k < d.zs || k >= d.zs + d.zm);
                double index = ((k + d.mz) % d.mz * d.my + (j + d.my) % d.my) * d.mx + (i + d.mx) % d.mx;
                if (!fill)
                    wrong += outside <= reach && *cell != index;
                else if (outside)
                    *cell = -1;
                else
                    *cell = *next_owned++ = index;
            }
    MUST(VecRestoreArray(w->local, &cells));
    MUST(VecRestoreArray(w->global, &owned));
    return wrong;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    int dims = argc == 6 ? atoi(argv[1]) : 0;
    if (dims != 2 && dims != 3) {
        fprintf(stderr, "usage: petsc_halo 2|3 LOCAL_SIZE WIDTH star|box global|local\n");
        return 2;
    }
    int n = atoi(argv[2]), width = atoi(argv[3]), star = !strcmp(argv[4], "star"), ranks;
    Work w = {.in_place = !strcmp(argv[5], "local")};
    PetscCall(PetscInitializeNoArguments());
    MPI_Comm_size(PETSC_COMM_WORLD, &ranks);
    DMBoundaryType wrap = DM_BOUNDARY_PERIODIC;
    DMDAStencilType stencil = star ? DMDA_STENCIL_STAR : DMDA_STENCIL_BOX;
    if (dims == 2)
        MUST(DMDACreate2d(PETSC_COMM_WORLD, wrap, wrap, stencil, n, n * ranks, 1, ranks, 1, width,
                          NULL, NULL, &w.dm));
    else
        MUST(DMDACreate3d(PETSC_COMM_WORLD, wrap, wrap, wrap, stencil, n, n, n * ranks, 1, 1, ranks,
                          1, width, NULL, NULL, NULL, &w.dm));
    MUST(DMSetUp(w.dm));
    MUST(DMCreateGlobalVector(w.dm, &w.global));
    MUST(DMCreateLocalVector(w.dm, &w.local));
    visit(&w, 1, 0);

    double times[BATCHES];
    time_batch(&w, 3);
    int count = ceil(BATCH_TIME / time_batch(&w, 5));
    for (int batch = 0; batch < BATCHES; batch++) times[batch] = time_batch(&w, count);
    qsort(times, BATCHES, sizeof *times, ascending);

    if (visit(&w, 0, star ? 1 : dims)) {
        fprintf(stderr, "the halo is wrong\n");
        MPI_Abort(PETSC_COMM_WORLD, 1);
    }
    MUST(PetscPrintf(PETSC_COMM_WORLD, "ranks=%d us=%.3f\n", ranks, times[BATCHES / 2] * 1e6));
    MUST(VecDestroy(&w.global));
    MUST(VecDestroy(&w.local));
    MUST(DMDestroy(&w.dm));
    return PetscFinalize();
}
