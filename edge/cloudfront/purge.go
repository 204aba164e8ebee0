package cloudfront

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	sdk "github.com/aws/aws-sdk-go-v2/service/cloudfront"
	"github.com/aws/aws-sdk-go-v2/service/cloudfront/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/larder-cache/larder/edge/internal/api"
)

// region is the one that CloudFront's calls are signed for, wherever they come from.
const region = "us-east-1"

// A purger needs no lock, since it is never called twice at once.
type purger struct {
	Config
	client *sdk.Client
}

func newPurger(c Config) *purger {
	if _, cached := c.Credentials.(*aws.CredentialsCache); c.Credentials != nil && !cached {
		c.Credentials = aws.NewCredentialsCache(c.Credentials)
	}
	return &purger{Config: c, client: sdk.New(sdk.Options{
		Region: region, BaseEndpoint: &c.Endpoint, HTTPClient: api.Client{Transport: c.Transport},
		// The caller retries, inside the rates.
		Retryer: aws.NopRetryer{},
	})}
}

// purge is always hard: CloudFront has no other kind.
func (p *purger) purge(ctx context.Context, items []string, _ bool) error {
	keys, err := p.keys(ctx)
	if err != nil {
		return fmt.Errorf("finding AWS credentials: %w", err)
	}
	spelled := make([]string, len(items))
	for i, item := range items {
		if p.TagHeader != "" {
			spelled[i] = "#" + item
		} else {
			spelled[i] = encodePath(item)
		}
	}
	slices.Sort(spelled)
	spelled = slices.Compact(spelled) // two paths may have become one wildcard
	created, err := p.client.CreateInvalidation(ctx, &sdk.CreateInvalidationInput{
		DistributionId: &p.Distribution,
		InvalidationBatch: &types.InvalidationBatch{
			// A reference that was used before would purge nothing.
			CallerReference: new("larder-" + rand.Text()),
			Paths:           &types.Paths{Items: spelled, Quantity: new(int32(len(spelled)))},
		},
	}, func(o *sdk.Options) { o.Credentials = credentials.StaticCredentialsProvider{Value: keys} })
	if err == nil && (created.Invalidation == nil || created.Invalidation.Id == nil) {
		return errors.New("the purge did not succeed: the answer names no invalidation")
	}
	return explain(err, keys)
}

// keys returns the credentials of one call, which its error must not repeat.
func (p *purger) keys(ctx context.Context) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	if p.Credentials == nil {
		usual, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}))
		if err != nil {
			return aws.Credentials{}, err
		}
		p.Credentials = usual.Credentials
	}
	keys, err := p.Credentials.Retrieve(ctx)
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		err = errors.New("the profile's credential_process failed") // its error may quote what the process wrote
	}
	return keys, err
}

// explain does not wrap an answer's error: that of a wrong signature quotes the request, with its session token.
func explain(err error, keys aws.Credentials) error {
	answered, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || answered.HTTPStatusCode() == 0 {
		return err
	}
	code, text := "", answered.Err.Error()
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		code, text = refusal.ErrorCode(), refusal.ErrorCode()+": "+refusal.ErrorMessage()
	}
	err = fmt.Errorf("the purge was refused: %d %s", answered.HTTPStatusCode(), api.Quote(text, keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID))
	if code == "Throttling" || code == "TooManyInvalidationsInProgress" || answered.HTTPStatusCode() == http.StatusTooManyRequests {
		return api.Limited(answered.Response.Header, err)
	}
	return err
}
