package ds

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"iter"
)

// WriteTextFields writes joined pieces as an event's data, a field for each line.
// A reader of events gets LF for each of CRLF, CR and LF.
func WriteTextFields(w *bufio.Writer, pieces iter.Seq[[]byte]) {
	_, _ = w.WriteString("data:")
	last := byte('\n')
	for piece := range pieces {
		for len(piece) > 0 {
			taken := 1
			switch first := piece[0]; {
			case first == '\n' && last == '\r':
			case first == '\n' || first == '\r':
				_, _ = w.WriteString("\ndata:")
			default:
				if first == ' ' && (last == '\n' || last == '\r') {
					_ = w.WriteByte(' ') // A reader drops a field's first space.
				}
				if taken = bytes.IndexAny(piece, "\r\n"); taken < 0 {
					taken = len(piece)
				}
				_, _ = w.Write(piece[:taken])
			}
			last, piece = piece[taken-1], piece[taken:]
		}
	}
	_ = w.WriteByte('\n')
}

// WriteBase64Field writes joined pieces as an event's data, in base64.
func WriteBase64Field(w *bufio.Writer, pieces iter.Seq[[]byte]) {
	_, _ = w.WriteString("data:")
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	for piece := range pieces {
		_, _ = encoder.Write(piece)
	}
	_ = encoder.Close()
	_ = w.WriteByte('\n')
}
