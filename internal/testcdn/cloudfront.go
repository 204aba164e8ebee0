package testcdn

import (
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// AWSKeys are the credentials that CloudFront's server accepts.
var AWSKeys = aws.Credentials{AccessKeyID: "AKIATESTCDN", SecretAccessKey: Token, SessionToken: "testcdn-session-token"}

// CloudFront serves a distribution. Unless it has opted in to tags, they purge nothing.
func CloudFront(tags bool) *Server {
	return &Server{vendor: &cloudFront{
		tags:      tags,
		items:     bucket{size: 150, n: 150, per: time.Second},
		wildcards: bucket{size: 1, n: 1, per: time.Second},
		batches:   map[string][]string{},
	}}
}

type cloudFront struct {
	tags             bool
	items, wildcards bucket
	batches          map[string][]string // by CallerReference
}

func (c *cloudFront) serve(w http.ResponseWriter, r *http.Request) (Purge, *refusal) {
	var batch struct {
		XMLName   xml.Name `xml:"http://cloudfront.amazonaws.com/doc/2020-05-31/ InvalidationBatch"`
		Reference string   `xml:"CallerReference"`
		Quantity  int      `xml:"Paths>Quantity"`
		Items     []string `xml:"Paths>Items>Path"`
	}
	body, _ := io.ReadAll(r.Body) // a part of it has another signature
	switch {
	case !isSigned(r, body):
		// As AWS does, it quotes the request.
		return Purge{}, &refusal{http.StatusForbidden, "SignatureDoesNotMatch", "The canonical string should have been\nx-amz-security-token:" + r.Header.Get("X-Amz-Security-Token")}
	case r.Method != http.MethodPost || r.URL.Path != "/2020-05-31/distribution/"+ID+"/invalidation":
		return Purge{}, &refusal{http.StatusNotFound, "NoSuchDistribution", "The specified distribution does not exist"}
	case xml.Unmarshal(body, &batch) != nil || batch.Reference == "" || len(batch.Items) == 0:
		return Purge{}, &refusal{http.StatusBadRequest, "MissingBody", "The batch is incomplete"}
	case batch.Quantity != len(batch.Items):
		return Purge{}, &refusal{http.StatusBadRequest, "InconsistentQuantities", "Quantity and the size of Items do not match"}
	case len(batch.Items) > 3000:
		return Purge{}, &refusal{http.StatusRequestEntityTooLarge, "BatchTooLarge", "The batch is too large"}
	}
	var purge Purge
	wildcards := 0
	for _, item := range batch.Items {
		tag, isTag := strings.CutPrefix(item, "#")
		switch {
		case isTag && !validTags([]string{tag}, 1, 256), !isTag && !isValidPath(item):
			return Purge{}, &refusal{http.StatusBadRequest, "InvalidArgument", "Your request contains one or more invalid invalidation paths"}
		case !isTag && strings.HasSuffix(item, "*"):
			wildcards++
		}
		if !isTag || c.tags {
			purge.Items = append(purge.Items, tag)
		}
	}
	switch earlier, reused := c.batches[batch.Reference]; {
	case reused && slices.Equal(earlier, batch.Items):
		purge = Purge{}
	case reused:
		return Purge{}, &refusal{http.StatusConflict, "InvalidationBatchAlreadyExists", "The reference was used for other paths"}
	case !c.items.take(len(batch.Items)) || !c.wildcards.take(wildcards):
		return Purge{}, c.throttled()
	}
	c.batches[batch.Reference] = batch.Items
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `<Invalidation xmlns=%q><Id>I%d</Id><Status>InProgress</Status></Invalidation>`, batch.XMLName.Space, len(c.batches))
	return purge, nil
}

var safePath = regexp.MustCompile(`^/([A-Za-z0-9$_.+!*'(),;/?:@=&-]|%[0-9A-Fa-f]{2})*$`)

func isValidPath(path string) bool {
	return len(path) <= 4000 && safePath.MatchString(path) && !strings.Contains(strings.ToUpper(path), "%7E")
}

var signedHeaders = regexp.MustCompile(`SignedHeaders=([^,]+)`)

// isSigned signs the request again, for CloudFront in us-east-1.
func isSigned(r *http.Request, body []byte) bool {
	names := signedHeaders.FindStringSubmatch(r.Header.Get("Authorization"))
	at, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	if names == nil || err != nil || time.Since(at).Abs() > 15*time.Minute {
		return false
	}
	again := r.Clone(r.Context())
	again.Header = http.Header{}
	for name := range strings.SplitSeq(names[1], ";") {
		if values := r.Header.Values(name); values != nil {
			again.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	again.Header.Del("Content-Length") // the signer takes it from the request
	err = v4.NewSigner().SignHTTP(r.Context(), AWSKeys, again, fmt.Sprintf("%x", sha256.Sum256(body)), "cloudfront", "us-east-1", at)
	return err == nil && again.Header.Get("Authorization") == r.Header.Get("Authorization")
}

func (*cloudFront) throttled() *refusal {
	return &refusal{http.StatusBadRequest, "Throttling", "Rate exceeded"}
}

func (*cloudFront) refuse(w http.ResponseWriter, r *refusal) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(r.status)
	fmt.Fprintf(w, "<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", r.code, r.message)
}
