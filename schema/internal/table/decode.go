package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
)

// The decoders are parquet-go's. They allocate for as many values as their input claims, so each function here first
// checks that number against the page's header, which is already known to be within the limits.

var errValueCount = errors.New("a page has another number of values than it says")

// data returns the contents of a data page that has one of the encodings.
func (p page) data(f *openFile, encodings ...format.Encoding) (pageContents, error) {
	header := &p.DataPageHeaderV2.V
	switch {
	case p.Type != format.DataPageV2:
		return pageContents{}, fmt.Errorf("it has a page of type %s, which is not read", p.Type)
	case !slices.Contains(encodings, header.Encoding):
		return pageContents{}, fmt.Errorf("it has the encoding %s, which is not read", header.Encoding)
	case header.NumRows < 0 || header.NumRows > header.NumValues:
		return pageContents{}, errors.New("a page has an impossible number of rows")
	}
	return p.contents(f)
}

func (p page) rows() int { return int(p.DataPageHeaderV2.V.NumRows) }

// integers decodes a page of integers into buffer.
func (p page) integers(f *openFile, buffer []int64) ([]int64, error) {
	contents, err := p.data(f, format.DeltaBinaryPacked, format.Plain)
	if err != nil {
		return nil, err
	}
	encoding, count := p.DataPageHeaderV2.V.Encoding, uint64(len(contents.values)/8)
	if encoding == format.DeltaBinaryPacked {
		count = deltaCount(contents.values)
	}
	if count != uint64(p.rows()) {
		return nil, errValueCount
	}
	return decodeWith(parquet.LookupEncoding(encoding).DecodeInt64, buffer, contents.values, p.rows())
}

// decodeWith runs one of parquet-go's decoders into buffer, and returns the first count values.
func decodeWith[V byte | int32 | int64](decoder func([]V, []byte) ([]V, error), buffer []V, encoded []byte, count int) ([]V, error) {
	values := slices.Grow(buffer[:0], count)
	err := Guard(func() (err error) {
		values, err = decoder(values, encoded)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(values) < count {
		return nil, errValueCount
	}
	return values[:count], nil
}

// byteArrays decodes plain byte arrays into memory of their own. Array i is joined[offsets[i]:offsets[i+1]].
func byteArrays(encoded []byte) (joined []byte, offsets []uint32, err error) {
	err = Guard(func() (err error) {
		// Without Clip, the decoder would read the end of an overlong array from the slice's spare capacity.
		joined, offsets, err = parquet.Plain.DecodeByteArray(nil, slices.Clip(encoded), nil)
		return err
	})
	return joined, offsets, err
}

// deltaCount returns the third number of a DELTA_BINARY_PACKED header, which is how many values follow.
func deltaCount(encoded []byte) (count uint64) {
	for range 3 {
		var length int
		count, length = binary.Uvarint(encoded)
		if length <= 0 {
			return 0
		}
		encoded = encoded[length:]
	}
	return count
}

// indexes decodes a page of dictionary indexes into buffer.
func (p page) indexes(f *openFile, buffer []int32) ([]int32, error) {
	contents, err := p.data(f, format.RLEDictionary)
	if err != nil {
		return nil, err
	}
	if len(contents.values) == 0 {
		return nil, errValueCount
	}
	bitWidth, runs := contents.values[0], contents.values[1:]
	if !runsHold(runs, uint64(bitWidth), p.rows()) {
		return nil, errValueCount
	}
	return decodeWith(parquet.RLEDictionary.DecodeInt32, buffer, contents.values, p.rows())
}

// lists decodes a page of lists: their lengths into buffer, and their values into new memory. If all lists are empty,
// it returns no lengths.
func (p page) lists(f *openFile, buffer []int32) (lengths []int32, values []int64, err error) {
	contents, err := p.data(f, format.Plain)
	if err != nil || len(contents.values) == 0 {
		return buffer[:0], nil, err
	}
	count := int(p.DataPageHeaderV2.V.NumValues)
	f.repetitions, err = decodeLevels(f.repetitions, contents.repetitions, count)
	if err != nil {
		return nil, nil, err
	}
	f.definitions, err = decodeLevels(f.definitions, contents.definitions, count)
	if err != nil {
		return nil, nil, err
	}
	// A repetition level of 0 starts a list, and a definition level of 0 says that it is empty.
	lengths, total := slices.Grow(buffer[:0], p.rows()), 0
	for i, repetition := range f.repetitions {
		if repetition == 0 || i == 0 {
			lengths = append(lengths, 0)
		}
		if f.definitions[i] != 0 {
			lengths[len(lengths)-1]++
			total++
		}
	}
	if len(lengths) != p.rows() || 8*total != len(contents.values) {
		return nil, nil, errValueCount
	}
	values, err = decodeWith(parquet.Plain.DecodeInt64, nil, contents.values, total)
	return lengths, values, err
}

var levelEncoding = &rle.Encoding{BitWidth: 1}

func decodeLevels(buffer, encoded []byte, count int) ([]byte, error) {
	if !runsHold(encoded, 1, count) {
		return nil, errValueCount
	}
	return decodeWith(levelEncoding.DecodeLevels, buffer, encoded, count)
}

// runsHold reports whether data in Parquet's hybrid of run-length encoding and bit packing has exactly the given number
// of values, apart from the padding of its last run.
func runsHold(encoded []byte, bitWidth uint64, values int) bool {
	const group = 8 // values are bit-packed in groups of this many
	left := int64(values)
	for len(encoded) > 0 {
		header, length := binary.Uvarint(encoded)
		if length <= 0 || header > 1<<32 {
			return false
		}
		count, size := header>>1, (bitWidth+7)/8
		if header&1 != 0 {
			count, size = count*group, count*bitWidth
		}
		left -= int64(count)
		if count == 0 || left <= -group || size > uint64(len(encoded)-length) {
			return false
		}
		encoded = encoded[length+int(size):]
	}
	return left <= 0
}
