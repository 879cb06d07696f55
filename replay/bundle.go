package replay

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Bundling has the options of Bundle.
type Bundling struct {
	Shrinking
	// Payloads keeps the recorded bytes in the trace.
	Payloads bool
}

// bundle is the state of one call of Bundle.
type bundle struct {
	*shrinker
	payloads bool
	// reproducer is the best C file, or nil if the search found none. The repeater runs the failing operation and its
	// neighbours in a loop, and is made only if no reproducer is known to show the fault.
	reproducer, repeater *Reproducer
	whyNone              string            // why there is no reproducer
	contents             []string          // the list of what the bundle holds
	processes            []*schema.Process // whose launch lines and settings it discloses
}

// Bundle writes a gzipped tar file for a library's maintainers, and returns the list of what it holds. It takes the
// reproducer that an earlier Shrink of the trace found, if there was one.
func Bundle(ctx context.Context, trace *schema.Trace, how Bundling, output io.Writer) (contents []string, err error) {
	s, err := newReplayer(trace, how.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	how.File = "repro" + map[calls.GPU]string{calls.NoGPU: ".c", calls.CUDA: ".cu", calls.HIP: ".hip"}[s.gpu]
	b := &bundle{shrinker: newShrinker(ctx, s, how.Shrinking), payloads: how.Payloads, processes: s.job.Processes}
	err = b.makePrograms()
	if errors.Is(err, ErrNoReproducer) {
		b.whyNone = b.withoutQuotedOutput(err.Error())
	} else if err != nil {
		return nil, err
	}
	root, err := os.MkdirTemp("", "verbatim-bundle-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(root) }()
	if err := b.fill(filepath.Join(root, "report")); err != nil {
		return nil, err
	}
	zipper := gzip.NewWriter(output)
	archive := tar.NewWriter(zipper)
	return b.contents, errors.Join(addAnonymously(archive, root), archive.Close(), zipper.Close())
}

func (b *bundle) makePrograms() error {
	if err := b.guess(); err != nil {
		return err
	}
	guess := b.best
	var err error
	if b.how.Run {
		err = b.search()
	} else {
		b.best = cmp.Or(b.loadOutcome(), guess)
	}
	if err == nil {
		b.reproducer, err = b.print(b.best, b.how.File, roundsOfRepeater)
	}
	if b.best.fileShowsFault() || b.best.replayed.Failed > 0 && err == nil {
		return err
	}
	repeating := b.best
	if repeating.rounds != roundsOfRepeater {
		repeating = b.repeatWithNeighbours(guess)
	}
	if repeating.planner.Repetition(repeating.rounds) != nil || b.reproducer == nil {
		b.repeater, _ = b.print(repeating, b.repeaterName(), roundsOfRepeater) // it can fail only for the reason that the reproducer did
	}
	return err
}

func (b *bundle) repeaterName() string { return "repeat" + filepath.Ext(b.how.File) }

// addAnonymously archives a folder without the owner's name, which tar.Writer.AddFS would record.
func addAnonymously(archive *tar.Writer, root string) error {
	return filepath.Walk(root, func(path string, info os.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		err = archive.WriteHeader(&tar.Header{Name: path[len(root)+1:], Mode: 0o600, Size: info.Size(), ModTime: info.ModTime().Truncate(time.Second)})
		if err == nil {
			_, err = io.Copy(archive, file)
		}
		return err
	})
}

// fill writes the bundle's files into a new folder, and lists them in contents.
func (b *bundle) fill(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	b.contents = []string{"report.md: the finding, when and where it struck, the libraries' versions and build ids, the hardware, the launch line and the settings"}
	if b.reproducer != nil {
		b.contents = append(b.contents, b.how.File+": the reproducer. "+strings.Join(b.summaryOf(b.reproducer), " "))
		if err := os.WriteFile(filepath.Join(dir, b.how.File), []byte(b.reproducer.Text), 0o600); err != nil {
			return err
		}
	} else {
		b.contents = append(b.contents, "no "+b.how.File+": "+b.whyNone)
	}
	if b.repeater != nil {
		b.contents = append(b.contents, b.repeaterName()+": the operation with its neighbours, over and over. "+strings.Join(b.summaryOf(b.repeater), " "))
		if err := os.WriteFile(filepath.Join(dir, b.repeaterName()), []byte(b.repeater.Text), 0o600); err != nil {
			return err
		}
	}
	if err := b.addTrace(filepath.Join(dir, "trace")); err != nil {
		return err
	}
	b.listLaunch()
	if b.how.Paths {
		b.contents = append(b.contents, "paths, host names and the program's arguments")
	} else {
		b.contents = append(b.contents, "no paths, host names or arguments; functions, source files and libraries keep their base names (--paths adds them)")
	}
	return os.WriteFile(filepath.Join(dir, "report.md"), []byte(b.report()), 0o600)
}

// listLaunch adds the launcher flags and the settings to the contents, so that the user can see what is disclosed.
func (b *bundle) listLaunch() {
	lines, kept, leftOut := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, process := range b.processes {
		lines[b.redactor.LaunchLine(process)] = true
		for name, value := range chosenSettings(process) {
			if redact.IsSafeSetting(name, value) {
				kept[name+"="+value] = true
			} else {
				leftOut[name] = true
			}
		}
	}
	delete(lines, "")
	list := func(items map[string]bool, separator string) string {
		return cmp.Or(strings.Join(slices.Sorted(maps.Keys(items)), separator), "none")
	}
	b.contents = append(b.contents,
		"launch line, with only the flags that are known to be safe: "+list(lines, "; "),
		fmt.Sprintf("settings that are known to be safe (%d others are left out): %s", len(leftOut), list(kept, " ")))
}

// withoutQuotedOutput redacts a message, and cuts off any quoted output of a launcher or compiler, which may be
// private.
func (b *bundle) withoutQuotedOutput(message string) string {
	message, _, _ = strings.Cut(message, outputFollows)
	return b.redactor.Text(message)
}

func (b *bundle) summaryOf(made *Reproducer) (lines []string) {
	for _, line := range made.Summary {
		lines = append(lines, b.withoutQuotedOutput(line))
	}
	return lines
}
