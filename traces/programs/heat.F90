! Heat flows along a periodic rod that is split between the ranks. The preprocessor picks the binding:
! -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08. With --mistake, a cell changes while it is being sent.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program heat
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer, parameter :: cells = 32, steps = 10, most_ranks = 8
  double precision, asynchronous, volatile :: rod(0:cells + 1)
  double precision :: total, hottest(2), thinned(cells / 2, most_ranks)
  integer :: rank, ranks, left, right, step, i, error
  character(len=16) :: argument
  HANDLE(MPI_Comm) :: ring
  HANDLE(MPI_Datatype) :: every_other
  HANDLE(MPI_Request) :: requests(2)

  call MPI_Init(error)
  call get_command_argument(1, argument)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, error)
  call MPI_Comm_rank(ring, rank, error)
  call MPI_Cart_shift(ring, 0, 1, left, right, error)
  rod = [(dble(rank * cells + i), i = 0, cells + 1)]

  do step = 1, steps
    call MPI_Irecv(rod(0), 1, MPI_DOUBLE_PRECISION, left, 0, ring, requests(1), error)
    call MPI_Isend(rod(cells), 1, MPI_DOUBLE_PRECISION, right, 0, ring, requests(2), error)
    if (argument == '--mistake') rod(cells) = rod(cells) + 1
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Sendrecv(rod(1), 1, MPI_DOUBLE_PRECISION, left, 1, rod(cells + 1), 1, MPI_DOUBLE_PRECISION, &
                      right, 1, ring, MPI_STATUS_IGNORE, error)
    rod(1:cells) = (rod(0:cells - 1) + 2 * rod(1:cells) + rod(2:cells + 1)) / 4
  end do

  total = sum(rod(1:cells))
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, ring, error)
  hottest = [maxval(rod(1:cells)), dble(rank)]
  call MPI_Allreduce(MPI_IN_PLACE, hottest, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, ring, error)
  call MPI_Type_vector(cells / 2, 1, 2, MPI_DOUBLE_PRECISION, every_other, error)
  call MPI_Type_commit(every_other, error)
  call MPI_Gather(rod(1), 1, every_other, thinned, cells / 2, MPI_DOUBLE_PRECISION, 0, ring, error)
  call MPI_Barrier(ring, error)

  if (rank == 0) then
    print '(a, 4es24.16)', 'RESULT', total, hottest, sum(thinned(:, 1:ranks))
    print '(a)', merge('RIGHT', 'WRONG', abs(total - ranks * cells * (ranks * cells + 1) / 2) < 1d-6)
  end if
  call MPI_Type_free(every_other, error)
  call MPI_Comm_free(ring, error)
  call MPI_Finalize(error)
end program heat
