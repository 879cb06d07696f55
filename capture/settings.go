package capture

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/verbatim-hpc/verbatim/schema"
)

// validate rejects the settings that the recorder would reject, so that the job fails before it starts on any node.
func (job Job) validate() error {
	if !slices.Contains([]schema.Level{schema.LevelAuto, schema.LevelFull, schema.LevelDigest, schema.LevelNone}, job.Level) {
		return fmt.Errorf("there is no data level %q; use auto, full, digest or none", job.Level)
	}
	for _, layer := range job.Layers {
		if !slices.Contains([]string{"mpi", "ucp", "ofi", "shmem", "nccl", "device"}, layer) {
			return fmt.Errorf("there is no layer %q; list some of mpi,ucp,ofi,shmem,nccl,device", layer)
		}
	}
	if _, err := schema.ParseRanges(job.Ranks); err != nil {
		return fmt.Errorf("%q is not a list of ranks, such as 0-3,8", job.Ranks)
	}
	if sizes, err := schema.ParseRanges(job.Sizes); err != nil || len(sizes) > 1 {
		return fmt.Errorf("%q is not a range of bytes, such as 1K-64M", job.Sizes)
	}
	if size, err := schema.ParseAmount(job.MaxSize); job.MaxSize != "" && (err != nil || size < smallestMaxSize) {
		return fmt.Errorf("%q is not a size of 64K or more, such as 500M", job.MaxSize)
	}
	budget := os.Getenv("VERBATIM_BUDGET")
	if _, err := schema.ParseAmount(budget); budget != "" && err != nil {
		return fmt.Errorf("VERBATIM_BUDGET is %q; use a number of bytes, such as 64M", budget)
	}
	return nil
}

const smallestMaxSize = 64 << 10

// variables returns the recorder's settings as environment variables. If a name appears twice, the later value counts.
func (job Job) variables(dir string, own launch) ([]string, error) {
	// The user's own VERBATIM_ variables must be forwarded to other nodes too.
	variables := slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "VERBATIM_") })
	set := func(name, value string) {
		if value != "" {
			variables = append(variables, "VERBATIM_"+name+"="+value)
		}
	}
	set("DIR", dir)
	set("DATA", string(job.Level))
	set("LAYERS", strings.Join(job.Layers, ","))
	set("RANKS", job.Ranks)
	set("SIZES", job.Sizes)
	set("MAX_SIZE", job.MaxSize)
	set("LAUNCH", launchLine(job.Command))
	if own.wrapsOneRank() {
		set("JOURNAL_LIST", own.journalList)
	} else {
		set("PARENT_CONVERTS", "1")
		set("STEP", own.id)
	}
	if job.Scratch == "" {
		return variables, nil
	}
	scratch, err := filepath.Abs(job.Scratch)
	set("SCRATCH", scratch)
	return variables, err
}

// launchLine quotes the first words of a command. The kernel refuses to start a program with a variable of over
// 128 KiB, and the launcher's flags, which are all that is read from the line, come first.
func launchLine(command []string) string {
	const mostBytes = 8 << 10
	length := 0
	for i, word := range command {
		length += len(word) + 1
		if length > mostBytes {
			return shellquote.Join(command[:i]...)
		}
	}
	return shellquote.Join(command...)
}
