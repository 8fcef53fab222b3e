"""A token for each role."""

from cluster.deployment import Deployment

# From the least to the most that it may do.
TOKENS = {role: f"the-token-of-a-test-{role}" for role in ("reader", "writer", "admin", "worker")}


def require_tokens(deployment: Deployment) -> None:
    """Makes its servers ask for tokens and lets them read its pipelines' folders. Its users are admins."""
    file = deployment.folder / "tokens"
    file.write_text("# Who may do what.\n\n" + "".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    deployment.flags += ["--tokens", file, "--allow-path", deployment.folder / "pipelines"]
    deployment.token = TOKENS["admin"]
