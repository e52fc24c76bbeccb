"""Why a sample got its verdict."""
