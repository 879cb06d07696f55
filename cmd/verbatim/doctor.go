package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/internal/doctor"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	visit := doctor.Visit{Output: os.Stdout}
	command := &cobra.Command{
		Use:   "doctor [PROGRAM] [-- LAUNCHER...]",
		Short: "List this machine's libraries, and say whether recording will work",
		Long: "List this machine's MPI, UCX, SHMEM and GPU libraries, and record and check a tiny job with each\n" +
			"launcher. Given a program, say whether it can be recorded, without running it.\n" +
			"The exit status is 0 if recording will work, and 1 if not.",
		Example:               "  verbatim doctor\n  verbatim doctor ./app\n  verbatim doctor -- srun -N 2",
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			if dash := command.ArgsLenAtDash(); dash >= 0 {
				arguments, visit.Launcher = arguments[:dash], arguments[dash:]
			}
			if len(arguments) > 1 {
				return errors.New("doctor takes one program: " + command.UseLine())
			} else if len(arguments) == 1 {
				visit.Program = arguments[0]
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			healthy, err := visit.Run(ctx)
			if err == nil && !healthy {
				return exitStatus(statusFinding)
			}
			return err
		},
	}
	command.Flags().StringArrayVar(&visit.Libraries, "library", nil, "run the tiny job on this library, rather than the one beside the launcher")
	return command
}
