//! Keeps one comment up to date, through outages and rate limits.
//!
//! Every attempt starts by looking for the comment. So one that was created by a call that seemed
//! to fail is edited, and never posted twice.

use std::time::Duration;

use super::{Platform, api::CallError, github, gitlab, variable};

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(90);

/// Why there is no comment, and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum NotPosted {
    #[error(
        "this is neither GitHub Actions nor GitLab CI; \
         set GITHUB_REPOSITORY or CI_API_V4_URL, and pass --pr"
    )]
    NoPlatform,
    #[error("{0} is not set; pass it to this step, which a fork's request may not be able to")]
    NoToken(&'static str),
    #[error("this run belongs to no open pull or merge request; pass --pr to name one")]
    NoRequest,
    #[error("{error}; {remedy}")]
    CallFailed {
        error: CallError,
        remedy: &'static str,
    },
}

/// `request` is the number of the pull or merge request, where the user names it.
pub async fn post(
    platform: Option<&Platform>,
    request: Option<u64>,
    key: &str,
    text: &str,
) -> Result<(), NotPosted> {
    let platform = platform.ok_or(NotPosted::NoPlatform)?;
    let token_variable = platform.token_variable();
    let token = variable(token_variable).ok_or(NotPosted::NoToken(token_variable))?;

    let mut attempt = 1;
    loop {
        let thread = match platform {
            Platform::GitHub(event) => github::thread(event, request, &token).await,
            Platform::GitLab => gitlab::thread(request, &token).await,
        };
        let result = match thread {
            Ok(Some(thread)) => thread.update(key, text).await,
            Ok(None) => return Err(NotPosted::NoRequest),
            Err(error) => Err(error),
        };
        let Err(error) = result else {
            return Ok(());
        };

        let Some(pause) = pause_after(attempt, &error) else {
            let remedy = remedy(platform, &error);
            return Err(NotPosted::CallFailed { error, remedy });
        };
        tokio::time::sleep(pause).await;
        attempt += 1;
    }
}

/// `None` if it is not worth another attempt.
fn pause_after(attempt: u32, error: &CallError) -> Option<Duration> {
    if attempt >= ATTEMPTS {
        return None;
    }
    match error {
        CallError::Transient(_) => Some(FIRST_PAUSE * 2_u32.pow(attempt - 1)),
        CallError::RateLimited(wait) if *wait <= LONGEST_PAUSE => Some(*wait),
        CallError::RateLimited(_) | CallError::Refused { .. } | CallError::Impossible(_) => None,
    }
}

fn remedy(platform: &Platform, error: &CallError) -> &'static str {
    match error {
        CallError::Transient(_) => "run the job again",
        CallError::RateLimited(_) => "run the job again then",
        // Both platforms answer 404 for what the token may not see.
        CallError::Refused {
            status: 401 | 403 | 404,
            ..
        } => rights_needed(platform),
        CallError::Refused { .. } | CallError::Impossible(_) => {
            "check that the request is open and not locked"
        }
    }
}

fn rights_needed(platform: &Platform) -> &'static str {
    match platform {
        Platform::GitHub(_) => {
            "the token needs `pull-requests: write`, and a fork's is read-only, \
             so there the step summary has the report"
        }
        Platform::GitLab => {
            "GITLAB_TOKEN must be an access token with the `api` scope, \
             since the job token cannot write notes"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_tried_again_after_ever_longer_pauses_and_then_given_up() {
        let outage = CallError::Transient("HTTP 502".into());
        let pauses: Vec<u128> = (1..)
            .map_while(|attempt| pause_after(attempt, &outage))
            .map(|pause| pause.as_millis())
            .collect();

        assert_eq!(pauses, [500, 1000, 2000, 4000]);
    }

    #[test]
    fn a_long_rate_limit_is_not_waited_for() {
        let limit = CallError::RateLimited(Duration::from_secs(3600));
        assert_eq!(pause_after(1, &limit), None);
    }
}
