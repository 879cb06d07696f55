package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/internal/selftest"
)

func init() { commands = append(commands, selftestCommand) }

func selftestCommand() *cobra.Command {
	sweep := selftest.Sweep{Progress: os.Stderr}
	var report reportFlags
	command := &cobra.Command{
		Use:   "selftest [FLAGS] -- LAUNCHER...",
		Short: "Test a software stack with a built-in sweep",
		Long: "Test a software stack with a built-in sweep of offsets, sizes, datatypes, atomics and flushes over\n" +
			"each kind of memory. It needs no compiler, and appends \"-n RANKS\" to the launcher itself.\n" +
			"The exit status is 0 if all is well, 1 on a finding, and 2 if the sweep could not be run.",
		Example: "  verbatim selftest -- mpirun\n" +
			"  verbatim selftest --suite windows,atomics --format html -o stack.html -- mpirun\n" +
			"  verbatim selftest --ranks 8 --memory hip --library libmpi_gtl_hsa.so -- srun -N 2",
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) (err error) {
			sweep.Launcher = arguments
			if len(arguments) == 0 {
				return errors.New("selftest needs a launcher: " + command.UseLine())
			}
			if err := report.validate(); err != nil {
				return err
			}
			if sweep.Dir == "" {
				// The current folder is likelier than a temporary one to be shared between nodes.
				sweep.Dir, err = os.MkdirTemp(".", "selftest-*.trace")
				if err != nil {
					return fmt.Errorf("%w; name a folder with --trace", err)
				}
				defer func() {
					if !errors.Is(err, exitStatus(statusFinding)) {
						err = errors.Join(err, os.RemoveAll(sweep.Dir))
					}
				}()
			}
			return runSweep(command, &sweep, &report)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.IntVar(&sweep.Ranks, "ranks", 2, "how many ranks to launch")
	flags.StringSliceVar(&sweep.Suites, "suite", nil, "run only these of "+strings.Join(selftest.Suites, ","))
	flags.StringSliceVar(&sweep.Memories, "memory", nil, "test these of host,cuda,hip, whatever the MPI says that it supports")
	flags.StringArrayVar(&sweep.Libraries, "library", nil, "load this library, rather than the one beside the launcher")
	flags.StringVar(&sweep.Dir, "trace", "", "keep the trace in this folder; by default it is kept only if there is a finding")
	flags.DurationVar(&sweep.Timeout, "timeout", 5*time.Minute, "stop a job that takes longer")
	report.addFlags(command)
	completeWith(command, "suite", selftest.Suites...)
	completeWith(command, "memory", selftest.Memories...)
	return command
}

func runSweep(command *cobra.Command, sweep *selftest.Sweep, flags *reportFlags) error {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	unfinished, err := sweep.Run(ctx)
	stop()
	if err != nil {
		return err
	}
	trace, release, err := capture.Open(sweep.Dir)
	if err != nil {
		return err
	}
	defer release()
	report, err := flags.check(trace)
	if err != nil {
		return err
	}
	for _, name := range unfinished {
		report.Incomplete = append(report.Incomplete, "the sweep of "+name+" did not finish")
	}
	err = flags.present(report, trace)
	if report.Failed() {
		say("the trace is kept in " + sweep.Dir)
	}
	return err
}
