package pico

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/httpview/internal/jsonscan"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage/batch"
)

var (
	errEnvelope   = errors.New(`a JSON batch must be {"records":[...]}`)
	errNotObject  = errors.New("must be an object")
	errNotString  = errors.New("must be a string")
	errNotBase64  = errors.New("is not standard, padded base64")
	errHeaders    = errors.New(`must be an object, or a list of {"name","value"}`)
	errUnknownKey = errors.New("is not a known field")
)

// DecodeJSON returns the records of a JSON append. It refuses unknown fields,
// since a misspelt "body" would otherwise append an empty record.
func DecodeJSON(body []byte) ([]batch.Record, error) {
	body = TrimBOM(body)
	if err := schemas.CheckJSON(body); err != nil {
		return nil, fmt.Errorf("the batch is %w", err)
	}
	array, err := openEnvelope(body)
	if err != nil {
		return nil, err
	}
	var list recordList
	for i, items := 0, array.Items(); items.More(); i++ {
		if err := list.addJSON(items.Next()); err != nil {
			return nil, fmt.Errorf("record %d: %w", i, err)
		}
	}
	if len(list.records) == 0 {
		return nil, ErrNoRecords
	}
	return list.records, nil
}

func openEnvelope(text jsonscan.Cursor) (array jsonscan.Value, err error) {
	envelope := text.Next()
	if !envelope.IsObject() {
		return nil, errEnvelope
	}
	err = envelope.Members(func(name []byte, value jsonscan.Value) error {
		if string(name) != "records" || array != nil {
			return fmt.Errorf("%w, but this one also has %.64q", errEnvelope, name)
		}
		array = value
		return nil
	})
	if err == nil && (array == nil || !array.IsArray()) {
		return nil, errEnvelope
	}
	return array, err
}

// twins is a field that comes as text or as base64, which wins. Nil is null.
type twins struct{ text, base64 []byte }

func (t twins) bytes() []byte {
	if t.base64 != nil {
		return t.base64
	}
	return t.text
}

func (l *recordList) addJSON(object jsonscan.Value) error {
	if !object.IsObject() {
		return errNotObject
	}
	r, err := l.add()
	if err != nil {
		return err
	}
	key, body := twins{}, twins{text: []byte{}} // Only an explicit null is a tombstone.
	err = object.Members(func(name []byte, value jsonscan.Value) (err error) {
		switch string(name) {
		case "key":
			key.text, err = textOrNull(value)
		case "key_b64":
			key.base64, err = base64OrNull(value)
		case "body":
			body.text, err = textOrNull(value)
		case "body_b64":
			body.base64, err = base64OrNull(value)
		case "headers":
			err = l.addHeaders(r, value)
		case "headers_b64":
			err = l.addHeaderObject(r, value, base64OrNull)
		case "seq", "timestamp": // So that what was read can be appended again.
		default:
			err = errUnknownKey
		}
		return inField(name, err)
	})
	r.Key, r.Value = key.bytes(), body.bytes()
	return err
}

func (l *recordList) addHeaders(r *batch.Record, headers jsonscan.Value) error {
	if !headers.IsArray() {
		return l.addHeaderObject(r, headers, textOrJSON)
	}
	for items := headers.Items(); items.More(); {
		if err := l.addListedHeader(r, items.Next()); err != nil {
			return err
		}
	}
	return nil
}

func (l *recordList) addHeaderObject(r *batch.Record, object jsonscan.Value, decode func(jsonscan.Value) ([]byte, error)) error {
	if object.IsNull() {
		return nil
	}
	if !object.IsObject() {
		return errNotObject
	}
	return object.Members(func(name []byte, value jsonscan.Value) error {
		decoded, err := decode(value)
		if err != nil {
			return inField(name, err)
		}
		return l.addHeader(r, name, decoded)
	})
}

func (l *recordList) addListedHeader(r *batch.Record, object jsonscan.Value) error {
	if !object.IsObject() {
		return errHeaders
	}
	var headerName []byte
	var headerValue twins
	err := object.Members(func(name []byte, value jsonscan.Value) (err error) {
		switch string(name) {
		case "name":
			headerName, err = textOrNull(value)
		case "value":
			headerValue.text, err = textOrNull(value)
		case "value_b64":
			headerValue.base64, err = base64OrNull(value)
		default:
			err = errUnknownKey
		}
		return inField(name, err)
	})
	if err != nil {
		return err
	}
	if headerName == nil {
		return errHeaders
	}
	return l.addHeader(r, headerName, headerValue.bytes())
}

func inField(name []byte, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.64q: %w", name, err)
}

func textOrNull(value jsonscan.Value) ([]byte, error) {
	switch {
	case value.IsNull():
		return nil, nil
	case value.IsString():
		return value.Unquote()
	}
	return nil, errNotString
}

func textOrJSON(value jsonscan.Value) ([]byte, error) {
	if value.IsString() {
		return value.Unquote()
	}
	return value.Compact(), nil
}

// base64OrNull decodes in place, through a small buffer, because the library
// does not promise that its input and output may overlap.
func base64OrNull(value jsonscan.Value) ([]byte, error) {
	const step = 1024
	text, err := textOrNull(value)
	if text == nil {
		return nil, err
	}
	var decoded [step / 4 * 3]byte
	out := text[:0]
	for rest := dropLineBreaks(text); len(rest) > 0; {
		piece := rest[:min(step, len(rest))]
		rest = rest[len(piece):]
		n, err := base64.StdEncoding.Decode(decoded[:], piece)
		if err != nil || (n < len(decoded) && len(rest) > 0) {
			return nil, errNotBase64
		}
		out = append(out, decoded[:n]...)
	}
	return out, nil
}

// dropLineBreaks undoes the wrapping that base64 tools add by default.
func dropLineBreaks(text []byte) []byte {
	return slices.DeleteFunc(text, func(c byte) bool { return c == '\n' || c == '\r' })
}
