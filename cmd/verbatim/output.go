package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// output is the --format and --output flags.
type output struct {
	format, path string
	formats      []string
}

func (o *output) addFlags(command *cobra.Command, defaultFormat string, formats ...string) {
	o.formats = formats
	command.Flags().StringVar(&o.format, "format", defaultFormat, o.choices())
	command.Flags().StringVarP(&o.path, "output", "o", "", "write to this file")
	completeWith(command, "format", formats...)
}

func (o *output) choices() string {
	last := len(o.formats) - 1
	return strings.Join(o.formats[:last], ", ") + " or " + o.formats[last]
}

func (o *output) validate() error {
	if !slices.Contains(o.formats, o.format) {
		return fmt.Errorf("there is no format %q; use %s", o.format, o.choices())
	} else if o.path != "" {
		return requireWritable(o.path)
	}
	return nil
}

// requireWritable checks that a file can be written, so as to fail before long work rather than after it.
func requireWritable(path string) error {
	err := unix.Access(path, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) {
		err = unix.Access(filepath.Dir(path), unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// write sends content to the output file, or to standard output. It creates the file only at the first byte, so that a
// failure before that leaves an existing file alone.
func (o *output) write(content func(io.Writer) error) error {
	if o.path == "" {
		return content(standardOutput{})
	}
	file := &lazyFile{path: o.path}
	err := content(file)
	if file.file != nil {
		err = errors.Join(err, file.file.Close())
	}
	return err
}

// lazyFile is a file that is created at the first write.
type lazyFile struct {
	path string
	file *os.File
}

func (f *lazyFile) Write(data []byte) (written int, err error) {
	if f.file == nil {
		f.file, err = os.Create(f.path)
		if err != nil {
			return 0, err
		}
	}
	return f.file.Write(data)
}

func addPathsFlag(command *cobra.Command, paths *bool) {
	command.Flags().BoolVar(paths, "paths", false, "keep paths, host names and the program's arguments in a file that is meant for others")
}

func completeWith(command *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func completeFolders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}
