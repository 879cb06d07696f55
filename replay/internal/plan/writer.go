package plan

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The instructions of a plan, numbered as in the interpreter.
const (
	instructionEvent = iota
	instructionCall
	instructionAllocate
	instructionRelease
	instructionStore
)

// The sources of a store's content, numbered as in the interpreter.
const (
	contentPattern = iota
	contentTile
	contentFile
)

// Everyone is the pseudo-rank whose steps every process runs before it knows its own rank.
const Everyone = -1

// Writer streams a plan into a folder, for the interpreter. RANK.steps holds a rank's instructions, in which every
// number is a signed varint. RANK.data holds the recorded bytes that they store. The file "names" lists the functions
// and constants, to which instructions refer by line number.
type Writer struct {
	dir      string
	names    map[name]int64
	listed   strings.Builder
	files    map[int]*rankFiles
	copied   map[copiedKey]int64
	buffered int
}

// name is a line of the "names" file. Its kind is 'f' for a library function, whose fallback is other; 'h' for a
// helper; or 'c' for a constant.
type name struct {
	kind         byte
	first, other string
}

// rankFiles holds what is not yet flushed to one rank's files.
type rankFiles struct {
	steps, data []byte
	dataSize    int64
}

type copiedKey struct {
	payloads      *schema.Payloads
	start, length int64
}

// NewWriter starts a plan in an empty folder.
func NewWriter(dir string) *Writer {
	return &Writer{dir: dir, names: map[name]int64{}, files: map[int]*rankFiles{}, copied: map[copiedKey]int64{}}
}

// Write appends the steps that stand for one event of the trace.
func (w *Writer) Write(rank int, seq int64, steps []Step) error {
	files := w.files[rank]
	if files == nil {
		files = &rankFiles{}
		w.files[rank] = files
	}
	code := numbers(nil, instructionEvent, seq)
	for _, step := range steps {
		switch step := step.(type) {
		case *Call:
			code = w.call(code, step)
		case *Allocate:
			code = numbers(code, instructionAllocate, slot(step.Variable), step.Size, step.PageOffset, int64(step.Memory))
		case *Release:
			code = numbers(code, instructionRelease, slot(step.Variable), step.Size, step.PageOffset, int64(step.Memory))
		case *Store:
			var err error
			if step.ByValue {
				continue
			}
			code, err = w.store(code, step, files)
			if err != nil {
				return err
			}
		}
	}
	files.steps = append(files.steps, code...)
	return w.countBuffered(len(code))
}

func numbers(code []byte, values ...int64) []byte {
	for _, value := range values {
		code = binary.AppendVarint(code, value)
	}
	return code
}

func slot(variable *Variable) int64 {
	if variable == nil {
		return -1
	}
	return int64(variable.Slot)
}

// number returns a name's index in the "names" file, and adds the name if it is new.
func (w *Writer) number(n name) int64 {
	number, known := w.names[n]
	if !known {
		number = int64(len(w.names))
		w.names[n] = number
		w.listed.WriteString(string(n.kind) + " " + n.first + " " + cmp.Or(n.other, "-") + "\n")
	}
	return number
}

func (w *Writer) call(code []byte, call *Call) []byte {
	function := name{'f', call.Function, call.Fallback}
	if call.Helper {
		function.kind = 'h'
	}
	var result *Variable
	if call.Result != nil && call.Result.CType == "" {
		result = call.Result.Variable
	}
	code = numbers(code, instructionCall, w.number(function), slot(result), slot(call.Until), slot(call.ListOwner))
	return w.args(code, call.Args)
}

func (w *Writer) args(code []byte, args []Arg) []byte {
	code = numbers(code, int64(len(args)))
	for i := range args {
		arg := &args[i]
		if arg.Field != nil {
			code = numbers(code, arg.Field.Offset, int64(arg.Field.Width))
		}
		code = numbers(code, int64(arg.Kind))
		switch arg.Kind {
		case ArgNumber, ArgFloat:
			code = numbers(code, arg.Number)
		case ArgConstant:
			code = numbers(code, w.number(name{kind: 'c', first: arg.Name}))
		case ArgValue:
			code = numbers(code, slot(arg.Variable), arg.Number)
		case ArgReference:
			code = numbers(code, slot(arg.Variable))
		case ArgList:
			code = w.args(numbers(code, int64(arg.Width)), arg.Items)
		case ArgRecord:
			code = w.args(numbers(code, arg.Number), arg.Items)
		case ArgBytes:
			code = append(numbers(code, int64(len(arg.Bytes))), arg.Bytes...)
		case ArgUnion:
			code = w.args(code, arg.Items)
		}
	}
	return code
}

func (w *Writer) store(code []byte, store *Store, files *rankFiles) (_ []byte, err error) {
	const longestInline = 256
	code = numbers(code, instructionStore, slot(store.Base), int64(store.Memory), slot(store.Stream))
	content, size := store.Content, store.Size()
	if content.Payloads != nil && size <= longestInline {
		content.Tile, err = content.Bytes(size)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case content.Tile != nil:
		code = append(numbers(code, contentTile, int64(len(content.Tile))), content.Tile...)
	case content.Payloads == nil:
		code = numbers(code, contentPattern, content.Start)
	default:
		start, err := w.copy(copiedKey{content.Payloads, content.Start, size}, files)
		if err != nil {
			return nil, err
		}
		code = numbers(code, contentFile, start)
	}
	code = numbers(code, int64(len(store.Spans)))
	for _, span := range store.Spans {
		code = numbers(code, span.Offset, span.Length, span.Stride, span.Count)
	}
	return code, nil
}

// copy appends recorded bytes to the rank's data file and returns their offset. It reuses a recent copy of the same
// bytes.
func (w *Writer) copy(key copiedKey, files *rankFiles) (int64, error) {
	const remembered, piece = 1 << 15, 1 << 20
	if start, found := w.copied[key]; found {
		return start, nil
	}
	if len(w.copied) == remembered {
		clear(w.copied)
	}
	w.copied[key] = files.dataSize
	for done := int64(0); done < key.length; done += piece {
		bytes, err := key.payloads.Bytes(key.start+done, min(piece, key.length-done))
		if err != nil {
			return 0, err
		}
		files.data, files.dataSize = append(files.data, bytes...), files.dataSize+int64(len(bytes))
		if err := w.countBuffered(len(bytes)); err != nil {
			return 0, err
		}
	}
	return w.copied[key], nil
}

// countBuffered flushes all ranks once they have buffered too much in total. Neither memory nor the number of open
// files then grows with the number of ranks.
func (w *Writer) countBuffered(bytes int) error {
	const most = 8 << 20
	w.buffered += bytes
	if w.buffered < most {
		return nil
	}
	return w.flush()
}

func (w *Writer) flush() error {
	w.buffered = 0
	for rank, files := range w.files {
		base := filepath.Join(w.dir, strconv.Itoa(rank))
		if err := errors.Join(appendTo(base+".steps", files.steps), appendTo(base+".data", files.data)); err != nil {
			return err
		}
		files.steps, files.data = nil, nil
	}
	return nil
}

func appendTo(path string, bytes []byte) error {
	if len(bytes) == 0 {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(bytes)
	return errors.Join(err, file.Close())
}

// Close flushes the plan and writes its "names" file.
func (w *Writer) Close() error {
	return errors.Join(w.flush(), os.WriteFile(filepath.Join(w.dir, "names"), []byte(w.listed.String()), 0o600))
}
