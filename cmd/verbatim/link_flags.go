package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/capture"
)

func init() { commands = append(commands, linkFlagsCommand) }

func linkFlagsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "link-flags",
		Short: "Print the linker flags that let every call of a static rocSHMEM be recorded",
		Long: "Print the linker flags that let every call of a static rocSHMEM be recorded.\n" +
			"Put them at the end of the link line. The program still runs without verbatim.",
		Example: "  hipcc -fgpu-rdc --hip-link app.o -o app -lrocshmem $(verbatim link-flags)",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			flags, err := capture.LinkFlags()
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), strings.Join(flags, " "))
			}
			return err
		},
	}
}
