#pragma once

#include <string_view>

namespace dlpar::detail {

/// What a file that starts with `head` seems to be, as the end of an error message; or nothing.
/// These are what people have when a download went wrong.
constexpr std::string_view guess_content(std::string_view head) {
  if (head.starts_with("PK\3\4")) return "; it looks like a ZIP archive, such as torch.save writes";
  if (head.starts_with("\x1f\x8b")) return "; it looks like a gzip file";
  if (head.starts_with("version ")) return "; it looks like a Git LFS pointer, so run git lfs pull";
  if (head.starts_with('<')) {
    return "; it looks like a web page, so delete it and download it again";
  }
  return "";
}

}  // namespace dlpar::detail
