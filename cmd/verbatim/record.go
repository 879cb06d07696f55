package main

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, recordCommand) }

func recordCommand() *cobra.Command {
	job := capture.Job{Messages: os.Stderr}
	command := &cobra.Command{
		Use:   "record -o DIR [FLAGS] -- COMMAND...",
		Short: "Run a job and record its communication",
		Long:  "Run a job and record its communication. The exit status is the job's.",
		Example: "  verbatim record -o run.trace -- mpirun -n 2 ./app\n" +
			"  srun verbatim record -o run.trace --data digest -- ./app",
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			if job.Dir == "" || len(arguments) == 0 {
				return errors.New("record needs a folder and a command: " + command.UseLine())
			}
			job.Command = arguments
			status, err := capture.Record(job)
			return cmp.Or[error](err, exitStatus(status))
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&job.Dir, "output", "o", os.Getenv("VERBATIM_DIR"), "the folder to write the trace to")
	flags.StringVar((*string)(&job.Level), "data", cmp.Or(os.Getenv("VERBATIM_DATA"), string(schema.LevelAuto)),
		"how much to keep: auto, full, digest or none")
	if layers := os.Getenv("VERBATIM_LAYERS"); layers != "" {
		job.Layers = strings.Split(layers, ",")
	}
	flags.StringSliceVar(&job.Layers, "layers", job.Layers, "record only these of mpi,ucp,ofi,shmem,nccl,device")
	flags.StringVar(&job.Ranks, "ranks", os.Getenv("VERBATIM_RANKS"), "record only these ranks, such as 0-3,8")
	flags.StringVar(&job.Sizes, "sizes", os.Getenv("VERBATIM_SIZES"), "read only buffers of so many bytes, such as 1K-64M")
	flags.StringVar(&job.MaxSize, "max-size", os.Getenv("VERBATIM_MAX_SIZE"), "keep only about so many of the latest bytes of each rank, such as 500M")
	flags.StringVar(&job.Scratch, "scratch", os.Getenv("VERBATIM_SCRATCH"), "keep the journals in this folder of each node until they are converted")
	flags.BoolVar(&job.Append, "append", false, "add this job to the trace that the folder holds")
	return command
}
