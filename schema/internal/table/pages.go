package table

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"unsafe"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// chunk is one column's pages in the row group that is being written.
type chunk struct {
	dictionary, pages []byte
	kind              format.Type
	encoding          format.Encoding
	values            int64
	saved             int64 // by compression

	encoded, compressed []byte // to be reused
}

// appendPage completes the header, and appends it with the levels and the compressed values.
func (c *chunk) appendPage(to []byte, header *format.PageHeader, levels []byte) (_ []byte, err error) {
	if c.compressed, err = codec.Encode(c.compressed, c.encoded); err != nil {
		return nil, err
	}
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(levels)+len(c.encoded)), int32(len(levels)+len(c.compressed))
	header.CRC = int32(crc32.Update(crc32.ChecksumIEEE(levels), crc32.IEEETable, c.compressed))
	c.saved += int64(len(c.encoded) - len(c.compressed))
	head, err := thrift.Marshal(new(thrift.CompactProtocol), header)
	return append(append(append(to, head...), levels...), c.compressed...), err
}

// addPage adds the values that have just been encoded.
func (c *chunk) addPage(data format.DataPageHeaderV2, levels []byte) (err error) {
	c.encoding, c.values, data.IsCompressed = data.Encoding, c.values+int64(data.NumValues), thrift.New(true)
	c.pages, err = c.appendPage(c.pages, &format.PageHeader{Type: format.DataPageV2, DataPageHeaderV2: thrift.New(data)}, levels)
	return err
}

func (c *chunk) describe(path []string, start int64) format.ColumnMetaData {
	size := int64(len(c.dictionary) + len(c.pages))
	described := format.ColumnMetaData{
		Type: c.kind, Encoding: []format.Encoding{format.RLE, c.encoding}, PathInSchema: path, Codec: format.Zstd, NumValues: c.values,
		TotalUncompressedSize: size + c.saved, TotalCompressedSize: size, DataPageOffset: start + int64(len(c.dictionary)),
	}
	if len(c.dictionary) > 0 {
		described.DictionaryPageOffset, described.Encoding = start, append(described.Encoding, format.Plain)
	}
	return described
}

func (c *chunk) reset() { c.dictionary, c.pages, c.values, c.saved = nil, c.pages[:0], 0, 0 }

type listColumn[R any] struct {
	of                       func(*R) *[]int64
	values                   []int64
	repetitions, definitions []byte
	empty                    int // rows since, which have no levels yet
	*chunk
}

func (c *listColumn[R]) add(row *R) {
	list := *c.of(row)
	if len(list) == 0 {
		c.empty++
		return
	}
	c.addEmpty()
	c.repetitions, c.definitions = append(c.repetitions, 0), append(c.definitions, 1)
	for range len(list) - 1 {
		c.repetitions, c.definitions = append(c.repetitions, 1), append(c.definitions, 1)
	}
	c.values = append(c.values, list...)
}

func (c *listColumn[R]) addEmpty() {
	c.repetitions = append(c.repetitions, make([]byte, c.empty)...)
	c.definitions, c.empty = append(c.definitions, make([]byte, c.empty)...), 0
}

func (c *listColumn[R]) endPage(rows int) (err error) {
	c.addEmpty()
	levels := rle.Encoding{BitWidth: 1}
	repetitions, repetitionErr := levels.EncodeLevels(nil, c.repetitions)
	definitions, definitionErr := levels.EncodeLevels(nil, c.definitions)
	c.kind = format.Int64
	c.encoded, err = parquet.Plain.EncodeInt64(c.encoded, c.values)
	data := format.DataPageHeaderV2{
		NumValues: int32(len(c.definitions)), NumNulls: int32(len(c.definitions) - len(c.values)), NumRows: int32(rows), Encoding: format.Plain,
		RepetitionLevelsByteLength: int32(len(repetitions)), DefinitionLevelsByteLength: int32(len(definitions)),
	}
	c.values, c.repetitions, c.definitions = c.values[:0], c.repetitions[:0], c.definitions[:0]
	return errors.Join(repetitionErr, definitionErr, err, c.addPage(data, append(repetitions, definitions...)))
}

type textColumn[R any] struct {
	of      func(*R) string
	indexOf map[string]int32
	words   []byte // the dictionary, in the plain encoding
	indexes []int32
	recent  [61]struct {
		text  string
		index int32
	}
	*chunk
}

func (c *textColumn[R]) add(row *R) {
	text := c.of(row)
	// Rows share their strings, so most are known by their address.
	slot := &c.recent[uintptr(unsafe.Pointer(unsafe.StringData(text)))%uintptr(len(c.recent))]
	if slot.text != text || text == "" {
		slot.text, slot.index = text, c.lookUp(text)
	}
	c.indexes = append(c.indexes, slot.index)
}

func (c *textColumn[R]) lookUp(text string) int32 {
	index, known := c.indexOf[text]
	if !known {
		index = int32(len(c.indexOf))
		c.indexOf[text], c.words = index, append(binary.LittleEndian.AppendUint32(c.words, uint32(len(text))), text...)
	}
	return index
}

func (c *textColumn[R]) endPage() (err error) {
	c.kind = format.ByteArray
	c.encoded, err = parquet.RLEDictionary.EncodeInt32(c.encoded, c.indexes)
	data := format.DataPageHeaderV2{NumValues: int32(len(c.indexes)), NumRows: int32(len(c.indexes)), Encoding: format.RLEDictionary}
	c.indexes = c.indexes[:0]
	return errors.Join(err, c.addPage(data, nil))
}

func (c *textColumn[R]) endGroup() (err error) {
	c.encoded = append(c.encoded[:0], c.words...)
	words := format.DictionaryPageHeader{NumValues: int32(len(c.indexOf)), Encoding: format.Plain}
	c.dictionary, err = c.appendPage(nil, &format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(words)}, nil)
	return err
}
