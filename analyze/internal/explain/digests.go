package explain

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// describeByDigests describes a wrong destination of which only digests were kept, such as a short message after the
// recording budget ran out. The source's buffer may be nil.
func describeByDigests(from, to End) string {
	const differ = "the digests differ"
	got := to.Payload()
	isOneBlock := got.Length <= schema.BlockSize
	if isOneBlock && got.Digest == op.DigestOfZeros(got.Length) {
		return fmt.Sprintf("all %d bytes are zeros", got.Length)
	}
	if from.Buffer == nil || from.Payload() == nil || from.Payload().Length != got.Length {
		return differ
	}
	text := differ
	if isOneBlock && schema.DigestsDifferByABit(from.Payload().Digest, got.Digest) {
		text += ", as if one bit were flipped"
	}
	sentHeads, gotHeads := from.Around(schema.PartHead), to.Around(schema.PartHead)
	switch {
	case len(sentHeads) == 0 || len(gotHeads) == 0:
		return text
	case sentHeads[0].Digest == gotHeads[0].Digest:
		return fmt.Sprintf("%s; the damage lies within bytes %d to %d", text, schema.HeadSize, got.Length-1)
	}
	return fmt.Sprintf("%s; the first difference is within bytes 0 to %d", text, schema.HeadSize-1)
}
