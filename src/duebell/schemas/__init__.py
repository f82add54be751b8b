"""The API's resources. Each file has the requests, the responses, and the conversions to them."""
