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

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Bundling is what goes into a bundle.
type Bundling struct {
	Shrinking
	// Payloads keeps the recorded bytes in the trace.
	Payloads bool
}

// bundle is one in the making.
type bundle struct {
	*subject
	how        Bundling
	shrinker   *shrinker
	reproducer *Reproducer
	whyNone    string
	contents   []string
	processes  []*schema.Process // whose manifests it draws on
	redactor   *redact.Redactor
}

// Bundle writes a gzipped tar file for a library's maintainers, and returns the list of what it holds.
func Bundle(ctx context.Context, trace *schema.Trace, how Bundling, output io.Writer) (contents []string, err error) {
	s, err := newSubject(trace, how.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	b := &bundle{subject: s, how: how, processes: s.job.Processes, redactor: redact.New(s.job.Processes, how.Paths)}
	b.how.File = map[calls.GPU]string{calls.NoGPU: "repro.c", calls.CUDA: "repro.cu", calls.HIP: "repro.hip"}[s.gpu]
	b.shrinker, err = s.shrink(ctx, how.Run)
	if err == nil {
		b.reproducer, err = b.shrinker.reproducer(b.how.Shrinking, b.redactor)
	}
	if errors.Is(err, ErrNoReproducer) {
		b.whyNone = b.ownWords(err.Error())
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

// addAnonymously leaves out the owner's name, which the archiver's own way records.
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
		err = archive.WriteHeader(&tar.Header{Name: path[len(root)+1:], Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()})
		if err == nil {
			_, err = io.Copy(archive, file)
		}
		return err
	})
}

func (b *bundle) fill(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	b.contents = []string{"report.md: the finding, the libraries' versions and build ids, the hardware, the launch line and the settings"}
	if b.reproducer != nil {
		b.contents = append(b.contents, b.how.File+": the reproducer. "+strings.Join(b.reproducerSummary(), " "))
		if err := os.WriteFile(filepath.Join(dir, b.how.File), []byte(b.reproducer.Text), 0o600); err != nil {
			return err
		}
	} else {
		b.contents = append(b.contents, "no C file: "+b.whyNone)
	}
	if err := b.addTrace(filepath.Join(dir, "trace")); err != nil {
		return err
	}
	if b.how.Payloads {
		b.contents = append(b.contents, "payloads: the trace has the recorded bytes of its calls")
	} else {
		b.contents = append(b.contents, "no payloads: the trace has digests only, from which a payload of a few bytes could be guessed (--payloads adds them)")
	}
	b.listLaunch()
	if b.how.Paths {
		b.contents = append(b.contents, "paths, host names and the program's arguments")
	} else {
		b.contents = append(b.contents, "no paths, host names or arguments; functions, source files and libraries keep their base names (--paths adds them)")
	}
	return os.WriteFile(filepath.Join(dir, "report.md"), []byte(b.report()), 0o600)
}

// addTrace copies the run of the smallest subset if there was one, else the job's own calls that the
// subset keeps, and without a subset all of them.
func (b *bundle) addTrace(dir string) error {
	var excerpts []*excerpt
	k, what := b.shrinker, "all of the job's calls"
	switch {
	case k != nil && k.evidence != nil:
		what, b.processes = "a replay of the reproducer's calls", slices.Concat(b.processes, k.evidence.trace.Processes)
		for _, process := range k.evidence.trace.Processes {
			excerpts = append(excerpts, &excerpt{trace: k.evidence.trace, process: process, payloads: b.how.Payloads})
		}
	case k != nil && k.best != nil:
		what = "the job's calls that the finding depends on"
		for _, rank := range k.best.Ranks {
			excerpts = append(excerpts, &excerpt{trace: b.job.Trace, process: b.job.Processes[rank], calls: map[int64]bool{}, payloads: b.how.Payloads})
		}
		for _, op := range k.best.Ops {
			if op.Operation != nil {
				excerpts[op.Rank].calls[op.Seq] = true
			}
		}
	default:
		for _, process := range b.job.Processes {
			excerpts = append(excerpts, &excerpt{trace: b.job.Trace, process: process, payloads: b.how.Payloads})
		}
	}
	for i, e := range excerpts {
		if err := e.write(dir, fmt.Sprint("process-", i), b.scrub); err != nil {
			return err
		}
	}
	b.contents = append(b.contents, "trace/: "+what+", for `verbatim show` and `verbatim check`"+b.whetherShown(dir))
	return nil
}

func (b *bundle) whetherShown(dir string) string {
	r := &result{}
	trace, err := schema.Open(dir)
	if err == nil {
		r.report, err = analyze.Check(trace)
	}
	if b.finding != nil && (err != nil || r.recurrence(b.finding) == nil) {
		return "; with what is left out, a check of it does not show the finding"
	}
	return ""
}

// listLaunch spells out the launcher flags and the settings, so that the user can see what will leave.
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

// ownWords returns a message without the output of a launcher or a compiler that it quotes, which may hold anything.
func (b *bundle) ownWords(message string) string {
	message, _, _ = strings.Cut(message, outputFollows)
	return b.redactor.Text(message)
}

func (b *bundle) reproducerSummary() (lines []string) {
	for _, line := range b.reproducer.Summary {
		lines = append(lines, b.ownWords(line))
	}
	return lines
}

// scrub takes out of a manifest and its sites what the bundle is not to hold.
func (b *bundle) scrub(process *schema.Process, sites []schema.Site) {
	process.Settings = chosenSettings(process)
	*process = *b.redactor.Process(process)
	if !b.how.Payloads && process.Level != schema.LevelNone {
		process.Level = schema.LevelDigest
	}
	for i := range sites {
		sites[i].Module, sites[i].File = b.redactor.Path(sites[i].Module), b.redactor.Path(sites[i].File)
	}
}
